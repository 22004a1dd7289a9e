# OpenShift takes a pool's maxUnavailable of 0 for 1, and so does nodetend. Whoever writes 0 means to stop the pool.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodetend-pool-budget
  labels:
    app.kubernetes.io/part-of: nodetend
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [machineconfiguration.openshift.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [machineconfigpools]
  variables:
    - name: budget
      expression: string(object.?spec.?maxUnavailable.orValue(1))
  validations:
    - expression: >-
        !variables.budget.matches('^0+%?$') ||
        (oldObject != null && string(oldObject.?spec.?maxUnavailable.orValue(1)) == variables.budget)
      messageExpression: >-
        'spec.maxUnavailable: ' + variables.budget + ' acts as 1, as in OpenShift; to stop the pool, run: nodetend pause ' + object.metadata.name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodetend-pool-budget
  labels:
    app.kubernetes.io/part-of: nodetend
spec:
  policyName: nodetend-pool-budget
  validationActions: [Warn]
