# Some CRDs of the first release, without their descriptions.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels: {app.kubernetes.io/part-of: nodetend}
  name: machineconfigpools.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: MachineConfigPool
    listKind: MachineConfigPoolList
    plural: machineconfigpools
    shortNames: [mcp]
    singular: machineconfigpool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - {jsonPath: .status.configuration.name, name: Config, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Updated")].status', name: Updated, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Updating")].status', name: Updating, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Degraded")].status', name: Degraded, type: string}
    - {jsonPath: .status.machineCount, name: MachineCount, type: number}
    - {jsonPath: .status.readyMachineCount, name: ReadyMachineCount, type: number}
    - {jsonPath: .status.updatedMachineCount, name: UpdatedMachineCount, type: number}
    - {jsonPath: .status.degradedMachineCount, name: DegradedMachineCount, type: number}
    - {jsonPath: .metadata.creationTimestamp, name: Age, type: date}
    name: v1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            properties:
              configuration:
                properties:
                  apiVersion: {type: string}
                  fieldPath: {type: string}
                  kind: {type: string}
                  name: {type: string}
                  namespace: {type: string}
                  resourceVersion: {type: string}
                  source:
                    items:
                      properties:
                        apiVersion: {type: string}
                        fieldPath: {type: string}
                        kind: {type: string}
                        name: {type: string}
                        namespace: {type: string}
                        resourceVersion: {type: string}
                        uid: {type: string}
                      type: object
                      x-kubernetes-map-type: atomic
                    type: array
                    x-kubernetes-list-type: atomic
                  uid: {type: string}
                type: object
                x-kubernetes-map-type: atomic
              machineConfigSelector:
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key: {type: string}
                        operator: {type: string}
                        values:
                          items: {type: string}
                          type: array
                          x-kubernetes-list-type: atomic
                      required: [key, operator]
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties: {type: string}
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              maxUnavailable:
                anyOf:
                - {type: integer}
                - {type: string}
                x-kubernetes-int-or-string: true
              nodeSelector:
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key: {type: string}
                        operator: {type: string}
                        values:
                          items: {type: string}
                          type: array
                          x-kubernetes-list-type: atomic
                      required: [key, operator]
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties: {type: string}
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              osImageStream:
                properties:
                  name: {maxLength: 253, minLength: 1, type: string}
                required: [name]
                type: object
              paused: {type: boolean}
              pinnedImageSets:
                items:
                  properties:
                    name: {maxLength: 253, minLength: 1, pattern: '^([a-zA-Z0-9]|[a-zA-Z0-9][a-zA-Z0-9\-]{0,61}[a-zA-Z0-9])(\.([a-zA-Z0-9]|[a-zA-Z0-9][a-zA-Z0-9\-]{0,61}[a-zA-Z0-9]))*$',
                      type: string}
                  required: [name]
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-list-type: map
            type: object
          status:
            properties:
              certExpirys:
                items:
                  properties:
                    bundle: {type: string}
                    expiry: {format: date-time, type: string}
                    subject: {type: string}
                  required: [bundle, subject]
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                items:
                  properties:
                    lastTransitionTime: {format: date-time, nullable: true, type: string}
                    message: {type: string}
                    reason: {type: string}
                    status: {type: string}
                    type: {type: string}
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              configuration:
                properties:
                  apiVersion: {type: string}
                  fieldPath: {type: string}
                  kind: {type: string}
                  name: {type: string}
                  namespace: {type: string}
                  resourceVersion: {type: string}
                  source:
                    items:
                      properties:
                        apiVersion: {type: string}
                        fieldPath: {type: string}
                        kind: {type: string}
                        name: {type: string}
                        namespace: {type: string}
                        resourceVersion: {type: string}
                        uid: {type: string}
                      type: object
                      x-kubernetes-map-type: atomic
                    type: array
                    x-kubernetes-list-type: atomic
                  uid: {type: string}
                type: object
                x-kubernetes-map-type: atomic
              degradedMachineCount: {format: int32, type: integer}
              machineCount: {format: int32, type: integer}
              observedGeneration: {format: int64, type: integer}
              osImageStream:
                properties:
                  name: {maxLength: 253, minLength: 1, type: string}
                required: [name]
                type: object
              poolSynchronizersStatus:
                items:
                  properties:
                    availableMachineCount: {format: int64, minimum: 0, type: integer}
                    machineCount: {format: int64, minimum: 0, type: integer}
                    observedGeneration:
                      format: int64
                      minimum: 0
                      type: integer
                      x-kubernetes-validations:
                      - {message: observedGeneration must not move backwards except to zero, rule: self >= oldSelf || (self == 0 && oldSelf > 0)}
                    poolSynchronizerType:
                      enum: [PinnedImageSets]
                      maxLength: 256
                      type: string
                    readyMachineCount: {format: int64, minimum: 0, type: integer}
                    unavailableMachineCount: {format: int64, minimum: 0, type: integer}
                    updatedMachineCount: {format: int64, minimum: 0, type: integer}
                  required: [availableMachineCount, machineCount, poolSynchronizerType, readyMachineCount, unavailableMachineCount, updatedMachineCount]
                  type: object
                  x-kubernetes-validations:
                  - {message: machineCount must be greater than or equal to updatedMachineCount, rule: self.machineCount >= self.updatedMachineCount}
                  - {message: machineCount must be greater than or equal to availableMachineCount, rule: self.machineCount >= self.availableMachineCount}
                  - {message: machineCount must be greater than or equal to unavailableMachineCount, rule: self.machineCount >= self.unavailableMachineCount}
                  - {message: machineCount must be greater than or equal to readyMachineCount, rule: self.machineCount >= self.readyMachineCount}
                  - {message: availableMachineCount must be greater than or equal to readyMachineCount, rule: self.availableMachineCount >= self.readyMachineCount}
                type: array
                x-kubernetes-list-map-keys: [poolSynchronizerType]
                x-kubernetes-list-type: map
              readyMachineCount: {format: int32, type: integer}
              unavailableMachineCount: {format: int32, type: integer}
              updatedMachineCount: {format: int32, type: integer}
            type: object
        required: [spec]
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels: {app.kubernetes.io/part-of: nodetend}
  name: poolpolicies.nodetend.io
spec:
  group: nodetend.io
  names: {kind: PoolPolicy, listKind: PoolPolicyList, plural: poolpolicies, singular: poolpolicy}
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - {jsonPath: .spec.drift.mode, name: Drift, type: string}
    - {jsonPath: .spec.observeOnly, name: ObserveOnly, type: boolean}
    - {jsonPath: .metadata.creationTimestamp, name: Age, type: date}
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            properties:
              drain:
                properties:
                  deadline: {pattern: '^([0-9]{1,5}(ms|s|m|h)){1,4}$', type: string}
                  doNotEvict:
                    enum: [Evict, Wait, Leave]
                    type: string
                  emptyDir:
                    enum: [Evict, Wait, Leave]
                    type: string
                  onDeadline:
                    enum: [Wait, Skip, Force]
                    type: string
                  unmanaged:
                    enum: [Evict, Wait, Leave]
                    type: string
                type: object
              drift:
                properties:
                  exempt:
                    items: {pattern: ^/, type: string}
                    maxItems: 256
                    type: array
                  mode:
                    enum: [Repair, Report, Degrade]
                    type: string
                type: object
              gates:
                properties:
                  commands:
                    items:
                      properties:
                        command:
                          items: {type: string}
                          minItems: 1
                          type: array
                        name: {minLength: 1, type: string}
                      required: [command, name]
                      type: object
                    maxItems: 16
                    type: array
                  http:
                    items:
                      properties:
                        name: {minLength: 1, type: string}
                        url: {pattern: '^https?://', type: string}
                      required: [name, url]
                      type: object
                    maxItems: 16
                    type: array
                  promQL:
                    items:
                      properties:
                        name: {minLength: 1, type: string}
                        query: {minLength: 1, type: string}
                        url: {pattern: '^https?://', type: string}
                      required: [name, query, url]
                      type: object
                    maxItems: 16
                    type: array
                  timeout: {pattern: '^([0-9]{1,5}(ms|s|m|h)){1,4}$', type: string}
                  units:
                    items: {type: string}
                    maxItems: 64
                    type: array
                type: object
              keepConfigs: {format: int32, minimum: 0, type: integer}
              observeOnly: {type: boolean}
              rollback:
                properties:
                  confirmWithin: {pattern: '^([0-9]{1,5}(ms|s|m|h)){1,4}$', type: string}
                  disabled: {type: boolean}
                type: object
              rollout:
                properties:
                  canary:
                    properties:
                      nodes: {format: int32, minimum: 1, type: integer}
                      soak: {pattern: '^([0-9]{1,5}(ms|s|m|h)){1,4}$', type: string}
                    type: object
                  maxUnavailableWithoutDrain:
                    anyOf:
                    - {type: integer}
                    - {type: string}
                    pattern: ^[0-9]{1,3}%$
                    x-kubernetes-int-or-string: true
                  oneZoneAtATime: {type: boolean}
                  order:
                    enum: [Zone, Oldest, Newest, Name]
                    type: string
                  orderLabel: {type: string}
                  rebootRequired: {type: boolean}
                  startupTaint: {type: boolean}
                  windows:
                    items:
                      properties:
                        days:
                          items:
                            enum: [Mon, Tue, Wed, Thu, Fri, Sat, Sun]
                            type: string
                          type: array
                        end: {pattern: '^([01][0-9]|2[0-3]):[0-5][0-9]$', type: string}
                        start: {pattern: '^([01][0-9]|2[0-3]):[0-5][0-9]$', type: string}
                        timeZone: {type: string}
                      required: [end, start]
                      type: object
                    maxItems: 32
                    type: array
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels: {app.kubernetes.io/part-of: nodetend}
  name: clusterpolicies.nodetend.io
spec:
  group: nodetend.io
  names: {kind: ClusterPolicy, listKind: ClusterPolicyList, plural: clusterpolicies, singular: clusterpolicy}
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - {jsonPath: .spec.paused, name: Paused, type: boolean}
    - {jsonPath: .spec.maxUnavailable, name: MaxUnavailable, type: string}
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            properties:
              maxUnavailable:
                anyOf:
                - {type: integer}
                - {type: string}
                pattern: ^[0-9]{1,3}%$
                x-kubernetes-int-or-string: true
              paused: {type: boolean}
            type: object
        type: object
        x-kubernetes-validations:
        - {message: the ClusterPolicy must be named cluster, rule: self.metadata.name == 'cluster'}
    served: true
    storage: true
    subresources: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels: {app.kubernetes.io/part-of: nodetend}
  name: machinehealthchecks.machine.openshift.io
spec:
  group: machine.openshift.io
  names:
    kind: MachineHealthCheck
    listKind: MachineHealthCheckList
    plural: machinehealthchecks
    shortNames: [mhc, mhcs]
    singular: machinehealthcheck
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - {jsonPath: .spec.maxUnhealthy, name: MaxUnhealthy, type: string}
    - {jsonPath: .status.expectedMachines, name: ExpectedMachines, type: integer}
    - {jsonPath: .status.currentHealthy, name: CurrentHealthy, type: integer}
    name: v1beta1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            properties:
              maxUnhealthy:
                anyOf:
                - {type: integer}
                - {type: string}
                default: 100%
                pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                x-kubernetes-int-or-string: true
              nodeStartupTimeout: {default: 10m, pattern: "^0|([0-9]+(\\.[0-9]+)?(ns|us|\xB5s|ms|s|m|h))+$", type: string}
              remediationTemplate:
                properties:
                  apiVersion: {type: string}
                  fieldPath: {type: string}
                  kind: {type: string}
                  name: {type: string}
                  namespace: {type: string}
                  resourceVersion: {type: string}
                  uid: {type: string}
                type: object
                x-kubernetes-map-type: atomic
              selector:
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key: {type: string}
                        operator: {type: string}
                        values:
                          items: {type: string}
                          type: array
                          x-kubernetes-list-type: atomic
                      required: [key, operator]
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties: {type: string}
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              unhealthyConditions:
                items:
                  properties:
                    status: {minLength: 1, type: string}
                    timeout: {pattern: "^([0-9]+(\\.[0-9]+)?(ns|us|\xB5s|ms|s|m|h))+$", type: string}
                    type: {minLength: 1, type: string}
                  type: object
                minItems: 1
                type: array
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime: {format: date-time, type: string}
                    message: {type: string}
                    reason: {type: string}
                    severity: {type: string}
                    status: {type: string}
                    type: {type: string}
                  required: [lastTransitionTime, status, type]
                  type: object
                type: array
                x-kubernetes-list-map-keys: [type]
                x-kubernetes-list-type: map
              currentHealthy: {minimum: 0, type: integer}
              expectedMachines: {minimum: 0, type: integer}
              remediationsAllowed: {format: int32, minimum: 0, type: integer}
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
