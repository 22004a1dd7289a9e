# Pools and their policies are the owner's once they exist: they are created, and never reset or deleted.
# Policies come first, so that no pool is ever seen without its policy.
{{- if .Values.observeOnly }}
{{- /* Helm cannot edit a policy that it did not make, and the nodes of that pool would change. */}}
{{- if .Release.IsInstall }}
{{- range index (lookup "nodetend.io/v1alpha1" "PoolPolicy" "" "") "items" }}
{{- if not (and .spec .spec.observeOnly) }}
{{- fail (printf "observeOnly: PoolPolicy %s exists, and would let its nodes change; first run: kubectl patch poolpolicy %[1]s --type merge -p '{\"spec\":{\"observeOnly\":true}}'" .metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- template "nodetend.observe" "master" }}
{{- template "nodetend.observe" "worker" }}
{{- range index (lookup "machineconfiguration.openshift.io/v1" "MachineConfigPool" "" "") "items" }}
{{- if not (eq .metadata.name "master" "worker") }}{{ template "nodetend.observe" .metadata.name }}{{ end }}
{{- end }}
{{- end }}
{{- if not (lookup "machineconfiguration.openshift.io/v1" "MachineConfigPool" "" "master") }}
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata:
  name: master
  labels:
    machineconfiguration.openshift.io/mco-built-in: ""
    pools.operator.machineconfiguration.openshift.io/master: ""
    operator.machineconfiguration.openshift.io/required-for-upgrade: ""
  annotations:
    helm.sh/resource-policy: keep
spec:
  machineConfigSelector:
    matchLabels:
      machineconfiguration.openshift.io/role: master
  nodeSelector:
    matchLabels:
      node-role.kubernetes.io/master: ""
{{- end }}
{{- if not (lookup "machineconfiguration.openshift.io/v1" "MachineConfigPool" "" "worker") }}
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata:
  name: worker
  labels:
    machineconfiguration.openshift.io/mco-built-in: ""
    pools.operator.machineconfiguration.openshift.io/worker: ""
  annotations:
    helm.sh/resource-policy: keep
spec:
  machineConfigSelector:
    matchLabels:
      machineconfiguration.openshift.io/role: worker
  nodeSelector:
    matchLabels:
      node-role.kubernetes.io/worker: ""
{{- end }}
