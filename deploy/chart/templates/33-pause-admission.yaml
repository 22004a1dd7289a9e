# A pause that was placed by hand is in no manifest, so `kubectl replace` would end it unasked, and nodes would move
# before a controller could put it back. Admission cannot tell a replace from a patch, so this goes by who writes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodetend-pause
  labels:
    app.kubernetes.io/part-of: nodetend
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [machineconfiguration.openshift.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [machineconfigpools]
      - apiGroups: [nodetend.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [clusterpolicies]
  matchConditions:
    - name: drops-a-pause
      expression: oldObject.?spec.?paused.orValue(false) == true && !object.?spec.?paused.hasValue()
  variables:
    - name: byHand
      expression: "'^(nodetend|.* [(]nodetend[)]|kubectl-patch|kubectl-edit)$'"
    - name: writer
      expression: string(request.options.?fieldManager.orValue(''))
    # An object that was created with no fields records no writers.
    - name: pausedBy
      expression: >-
        oldObject.metadata.?managedFields.orValue([]).filter(entry, 'f:paused' in entry.?fieldsV1[?'f:spec'].orValue({})).map(entry,
          string(entry.?manager.orValue('')))
  validations:
    # A client-side apply removes only what its last manifest had.
    - expression: >-
        variables.writer.matches(variables.byHand) || variables.writer == 'kubectl-client-side-apply' ||
        (size(variables.pausedBy) > 0 && !variables.pausedBy.exists(manager, manager.matches(variables.byHand)))
      reason: Forbidden
      messageExpression: >-
        'this would end a pause that was placed by hand; set spec.paused to true to keep it or to false to end it, or first run: nodetend resume ' +
        (request.resource.resource == 'clusterpolicies' ? '--all' : request.name)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodetend-pause
  labels:
    app.kubernetes.io/part-of: nodetend
spec:
  policyName: nodetend-pause
  validationActions: [Deny]
---
# Deleting a pool moves its nodes to another, and a pool that is made again has forgotten why it was stopped.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodetend-stopped-pool
  labels:
    app.kubernetes.io/part-of: nodetend
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [machineconfiguration.openshift.io]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: [machineconfigpools]
  matchConditions:
    # Master has a policy of its own.
    - name: has-nodes
      expression: oldObject.metadata.name != 'master' && oldObject.?status.?machineCount.orValue(0) > 0
  validations:
    - expression: oldObject.?spec.?paused.orValue(false) != true
      reason: Forbidden
      messageExpression: "'this pool is paused, and deleting it would change its nodes; if this is meant, first run: nodetend resume ' + oldObject.metadata.name"
    - expression: oldObject.metadata.?annotations[?'nodetend.io/pinned-config'].orValue('') == ''
      reason: Forbidden
      messageExpression: >-
        'this pool is pinned, and deleting it would change its nodes; if this is meant, first take its label off them, or run: nodetend rollback --pool ' +
        oldObject.metadata.name + ' --unpin'
    - expression: oldObject.metadata.?annotations[?'nodetend.io/held'].orValue('') == ''
      reason: Forbidden
      messageExpression: >-
        'this pool is held for what looks like a mistake, and deleting it would change its nodes; if this is meant, first run: nodetend resume ' +
        oldObject.metadata.name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodetend-stopped-pool
  labels:
    app.kubernetes.io/part-of: nodetend
spec:
  policyName: nodetend-stopped-pool
  validationActions: [Deny]
