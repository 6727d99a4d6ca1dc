---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: quotaallocators.arbitrator.incubator.k8s.io
  annotations: {api-approved.kubernetes.io: 'unapproved, keeps the API group of kube-arbitrator so that its manifests apply',
    helm.sh/resource-policy: keep}
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
spec:
  group: arbitrator.incubator.k8s.io
  scope: Namespaced
  names:
    kind: QuotaAllocator
    listKind: QuotaAllocatorList
    plural: quotaallocators
    singular: quotaallocator
    categories: [fleetshare]
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Weight, type: integer, jsonPath: .spec.weight}
    - {name: CPU, type: string, jsonPath: .status.share.cpu}
    - {name: Memory, type: string, jsonPath: .status.share.memory}
    - {name: GPU, type: string, jsonPath: .status.share.nvidia\.com/gpu}
    - {name: Group, type: string, jsonPath: .spec.group}
    - {name: GPU-Used, type: string, jsonPath: .status.used.nvidia\.com/gpu, priority: 1}
    - {name: GPU-Waiting, type: string, jsonPath: .status.waiting.nvidia\.com/gpu, priority: 1}
    - {name: Enforcement, type: string, jsonPath: .spec.enforcement, priority: 1}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        description: Makes its namespace a tenant with a weighted share of the cluster. One in a namespace.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              weight: {type: integer, description: 'Its part, relative to its siblings. With 0 it gets only what they don''t
                  want.', default: 1, minimum: 0, maximum: 1000000}
              request:
                type: object
                description: What a Quota tenant wants. Without it, the whole pool.
                properties:
                  resources:
                    type: object
                    description: A total. An absent key means zero.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  unit:
                    type: object
                    description: One unit of work, which is granted whole or not at all.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  count: {type: integer, description: How many units it wants., minimum: 0, maximum: 2147483647}
                x-kubernetes-validations:
                - {rule: '!(has(dyn(self).resources) && has(dyn(self).unit))', message: 'give either resources, or unit and
                    count, not both'}
                - {rule: has(dyn(self).unit) == has(self.count), message: 'unit and count go together: give both or neither'}
              guarantee:
                type: object
                description: The floor of the share. An absent key means zero.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              limit:
                type: object
                description: The ceiling of the share. An absent key means no bound.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              group: {type: string, description: The QuotaGroup that it belongs to., pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$',
                maxLength: 253}
              enforcement:
                type: string
                description: '`Quota` refuses pods past the share; in a `Queue` they wait or borrow; `Observe` only reports.'
                default: Quota
                enum: [Observe, Queue, Quota]
              jobOrder:
                type: string
                description: The order of jobs in a queue. With `Priority` a pod also preempts its tenant's lower ones.
                default: DRF
                enum: [DRF, FIFO, Priority]
              minRuntime: {type: string, description: 'In a queue: in place of the policy''s `minRuntime`.', pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$',
                maxLength: 32}
              maxRuntime: {type: string, description: 'In a queue: the time limit of each run of a job.', pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$',
                maxLength: 32}
              keep:
                type: object
                description: The part of its guarantee that is never lent.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              suspendJobs: {type: boolean, description: 'In a queue, new jobs wait suspended, with no pods.'}
              users:
                type: object
                description: Shares a queue among its users; `{}` equally. Any other tenant only records them.
                properties:
                  label: {type: string, description: The label that names the user of what a service account creates., pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'}
                  limit:
                    type: object
                    description: The most that each user may run.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  overrides:
                    type: array
                    description: The users who have other terms.
                    items:
                      type: object
                      properties:
                        name: {type: string, description: As `fleetshare queue -o json` has it.}
                        weight: {type: integer, description: 'Their part of the tenant, where that of any other user is 1.',
                          default: 1, minimum: 0, maximum: 1000000}
                        limit:
                          type: object
                          description: In place of `users.limit`, in the resources that it names.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            maxLength: 64
                            minimum: 0
                            not:
                              enum: [true, false]
                            minProperties: 1
                            maxProperties: 0
                            minItems: 1
                            maxItems: 0
                      required: [name]
                    maxItems: 10000
              budget:
                type: object
                description: How much GPU time it may spend.
                properties:
                  gpuHours:
                    type: object
                    description: For each period, by resource or model.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  period:
                    type: string
                    description: In UTC. A week begins on Monday.
                    default: Month
                    enum: [Day, Month, Week]
                  whenSpent:
                    type: string
                    description: '`Borrow` leaves a queue its guarantee and what is idle. With `Stop` no new job starts.'
                    default: Borrow
                    enum: [Borrow, Stop]
              whenDown:
                type: string
                description: With `Allow`, new pods pass its queue and hard limits while Fleetshare is unreachable.
                enum: [Allow, Refuse]
              fleet:
                type: object
                description: Set by the agent, for a tenant of the fleet.
                properties:
                  slice:
                    type: object
                    description: What it is due of the fleet's part of this cluster.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  limit:
                    type: object
                    description: Its limit in the whole fleet, of which `spec.limit` is a part.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  guarantee:
                    type: object
                    description: Its guarantee in the whole fleet.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  firm:
                    type: object
                    description: This cluster's part of that, for pods that cannot be reclaimed.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  served: {type: boolean, description: 'It waits here, and has a slice elsewhere.'}
                  recalled: {type: boolean, description: 'What it uses past `spec.limit` is to be taken back, for its group.'}
                  keepsOne: {type: boolean, description: 'Even so, its last pod or gang is not.'}
            default: {}
          status:
            type: object
            properties:
              share:
                type: object
                description: The share that is in force.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              used:
                type: object
                description: What its pods and volume claims request now.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              waiting:
                type: object
                description: What its queued pods request. Quota tenants have none.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              assured:
                type: object
                description: A Queue tenant's share if every such tenant wanted everything.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              units: {type: integer, description: How many of the requested units the share holds.}
              queueStart:
                type: object
                description: Pods that ran before this are never evicted.
                properties:
                  time: {type: string, description: By then its new pods were gated.}
                  generation: {type: integer, description: The first with which it was a Queue.}
                required: [time, generation]
              owedSince: {type: string, description: Since when some job of its has waited within its share. `reclaimWithin`
                  counts from this.}
              idled:
                type: array
                description: The jobs that were evicted for idleness, and only borrow until they start again.
                items: {type: string}
              observed:
                type: object
                description: 'With `Observe`: what a queue would do now.'
                properties:
                  wouldWait: {type: integer, description: How many of its pods a queue would hold back.}
                  wouldBeEvicted: {type: integer, description: How many it would evict.}
                  pods:
                    type: array
                    description: The first 20 of those.
                    items:
                      type: object
                      properties:
                        name: {type: string, description: The pod.}
                        would:
                          type: string
                          description: What would become of it.
                          enum: [BeEvicted, Wait]
                        reason: {type: string, description: That of the Event which it would get.}
                        message: {type: string, description: Likewise.}
                      required: [name, would]
              reservations:
                type: object
                description: 'In a queue: room under `limit` for DaemonSets'' pods and resizes that have yet to appear.'
                additionalProperties: {type: string}
                x-kubernetes-map-type: atomic
              budget:
                type: object
                description: If it has a budget.
                properties:
                  gpuHours:
                    type: object
                    description: The budget that these figures are of.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  spent:
                    type: object
                    description: GPU-hours in this period, to within a hundredth of the budget.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  runsOut: {type: string, description: 'When, at the present use. Absent if not in this period.'}
                  resets: {type: string, description: When the period ends.}
              conditions:
                type: array
                description: '`Ready` is True while every setting is in force. Otherwise it names the cause and the cure.'
                items:
                  type: object
                  properties:
                    type: {type: string}
                    status:
                      type: string
                      enum: ['False', 'True', Unknown]
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
                    lastTransitionTime: {type: string}
                  required: [type, status]
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: quotagroups.fleetshare.dev
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: fleetshare.dev
  scope: Cluster
  names:
    kind: QuotaGroup
    listKind: QuotaGroupList
    plural: quotagroups
    singular: quotagroup
    categories: [fleetshare]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Weight, type: integer, jsonPath: .spec.weight}
    - {name: CPU, type: string, jsonPath: .status.share.cpu}
    - {name: Memory, type: string, jsonPath: .status.share.memory}
    - {name: GPU, type: string, jsonPath: .status.share.nvidia\.com/gpu}
    - {name: Parent, type: string, jsonPath: .spec.parent}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        description: Tenants and groups that compete as one, and divide what they get among themselves.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              weight: {type: integer, description: 'Its part, relative to its siblings. With 0 it gets only what they don''t
                  want.', default: 1, minimum: 0, maximum: 1000000}
              guarantee:
                type: object
                description: The floor of the share. It is at least the sum of its members'.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              limit:
                type: object
                description: The ceiling of the share. An absent key means no bound.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              parent: {type: string, description: The QuotaGroup that it belongs to. Groups nest 16 deep., pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$',
                maxLength: 253}
              budget:
                type: object
                description: How much GPU time it may spend.
                properties:
                  gpuHours:
                    type: object
                    description: For each period, by resource or model.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  period:
                    type: string
                    description: In UTC. A week begins on Monday.
                    default: Month
                    enum: [Day, Month, Week]
                  whenSpent:
                    type: string
                    description: '`Borrow` leaves a queue its guarantee and what is idle. With `Stop` no new job starts.'
                    default: Borrow
                    enum: [Borrow, Stop]
              members:
                type: object
                description: Each namespace that it selects, and that has no allocator, gets one.
                properties:
                  namespaceSelector:
                    type: object
                    description: '`{}` selects all but `kube-system` and our own.'
                    properties:
                      matchLabels:
                        type: object
                        description: Labels that must have these values.
                        additionalProperties: {type: string, pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'}
                        maxProperties: 64
                        x-kubernetes-validations:
                        - {rule: 'self.all(k, k.matches(''^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'')
                            || (k.matches(''^$'') && !k.matches(''^$'')))', message: a key cannot be enforced; write a label
                            like job or example.com/job, messageExpression: '''%s cannot be enforced; write a label like job
                            or example.com/job''.format([self.filter(k, !(k.matches(''^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'')
                            || (k.matches(''^$'') && !k.matches(''^$''))))[0]])'}
                      matchExpressions:
                        type: array
                        description: All must hold.
                        items:
                          type: object
                          properties:
                            key: {type: string, description: The label., pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'}
                            operator:
                              type: string
                              description: How to compare.
                              enum: [DoesNotExist, Exists, In, NotIn]
                            values:
                              type: array
                              description: For `In` and `NotIn`.
                              items: {type: string}
                          required: [key, operator]
                          x-kubernetes-validations:
                          - {rule: '(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)',
                            message: 'give values with In and NotIn, and none with Exists and DoesNotExist'}
                        maxItems: 64
                  template:
                    type: object
                    description: The spec of each one's QuotaAllocator.
                    properties:
                      weight: {type: integer, description: 'Its part, relative to its siblings. With 0 it gets only what they
                          don''t want.', minimum: 0, maximum: 1000000}
                      request:
                        type: object
                        description: What a Quota tenant wants. Without it, the whole pool.
                        properties:
                          resources:
                            type: object
                            description: A total. An absent key means zero.
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              maxLength: 64
                              minimum: 0
                              not:
                                enum: [true, false]
                              minProperties: 1
                              maxProperties: 0
                              minItems: 1
                              maxItems: 0
                          unit:
                            type: object
                            description: One unit of work, which is granted whole or not at all.
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              maxLength: 64
                              minimum: 0
                              not:
                                enum: [true, false]
                              minProperties: 1
                              maxProperties: 0
                              minItems: 1
                              maxItems: 0
                          count: {type: integer, description: How many units it wants., minimum: 0, maximum: 2147483647}
                        x-kubernetes-validations:
                        - {rule: '!(has(dyn(self).resources) && has(dyn(self).unit))', message: 'give either resources, or
                            unit and count, not both'}
                        - {rule: has(dyn(self).unit) == has(self.count), message: 'unit and count go together: give both or
                            neither'}
                      guarantee:
                        type: object
                        description: The floor of the share. An absent key means zero.
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          maxLength: 64
                          minimum: 0
                          not:
                            enum: [true, false]
                          minProperties: 1
                          maxProperties: 0
                          minItems: 1
                          maxItems: 0
                      limit:
                        type: object
                        description: The ceiling of the share. An absent key means no bound.
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          maxLength: 64
                          minimum: 0
                          not:
                            enum: [true, false]
                          minProperties: 1
                          maxProperties: 0
                          minItems: 1
                          maxItems: 0
                      group: {type: string, description: The QuotaGroup that it belongs to., pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$',
                        maxLength: 253}
                      enforcement:
                        type: string
                        description: '`Quota` refuses pods past the share; in a `Queue` they wait or borrow; `Observe` only
                          reports.'
                        enum: [Observe, Queue, Quota]
                      jobOrder:
                        type: string
                        description: The order of jobs in a queue. With `Priority` a pod also preempts its tenant's lower
                          ones.
                        enum: [DRF, FIFO, Priority]
                      minRuntime: {type: string, description: 'In a queue: in place of the policy''s `minRuntime`.', pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$',
                        maxLength: 32}
                      maxRuntime: {type: string, description: 'In a queue: the time limit of each run of a job.', pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$',
                        maxLength: 32}
                      keep:
                        type: object
                        description: The part of its guarantee that is never lent.
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          maxLength: 64
                          minimum: 0
                          not:
                            enum: [true, false]
                          minProperties: 1
                          maxProperties: 0
                          minItems: 1
                          maxItems: 0
                      suspendJobs: {type: boolean, description: 'In a queue, new jobs wait suspended, with no pods.'}
                      users:
                        type: object
                        description: Shares a queue among its users; `{}` equally. Any other tenant only records them.
                        properties:
                          label: {type: string, description: The label that names the user of what a service account creates.,
                            pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'}
                          limit:
                            type: object
                            description: The most that each user may run.
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              maxLength: 64
                              minimum: 0
                              not:
                                enum: [true, false]
                              minProperties: 1
                              maxProperties: 0
                              minItems: 1
                              maxItems: 0
                          overrides:
                            type: array
                            description: The users who have other terms.
                            items:
                              type: object
                              properties:
                                name: {type: string, description: As `fleetshare queue -o json` has it.}
                                weight: {type: integer, description: 'Their part of the tenant, where that of any other user
                                    is 1.', minimum: 0, maximum: 1000000}
                                limit:
                                  type: object
                                  description: In place of `users.limit`, in the resources that it names.
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    maxLength: 64
                                    minimum: 0
                                    not:
                                      enum: [true, false]
                                    minProperties: 1
                                    maxProperties: 0
                                    minItems: 1
                                    maxItems: 0
                              required: [name]
                            maxItems: 10000
                      budget:
                        type: object
                        description: How much GPU time it may spend.
                        properties:
                          gpuHours:
                            type: object
                            description: For each period, by resource or model.
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              maxLength: 64
                              minimum: 0
                              not:
                                enum: [true, false]
                              minProperties: 1
                              maxProperties: 0
                              minItems: 1
                              maxItems: 0
                          period:
                            type: string
                            description: In UTC. A week begins on Monday.
                            enum: [Day, Month, Week]
                          whenSpent:
                            type: string
                            description: '`Borrow` leaves a queue its guarantee and what is idle. With `Stop` no new job starts.'
                            enum: [Borrow, Stop]
                      whenDown:
                        type: string
                        description: With `Allow`, new pods pass its queue and hard limits while Fleetshare is unreachable.
                        enum: [Allow, Refuse]
                      fleet:
                        type: object
                        description: Set by the agent, for a tenant of the fleet.
                        properties:
                          slice:
                            type: object
                            description: What it is due of the fleet's part of this cluster.
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              maxLength: 64
                              minimum: 0
                              not:
                                enum: [true, false]
                              minProperties: 1
                              maxProperties: 0
                              minItems: 1
                              maxItems: 0
                          limit:
                            type: object
                            description: Its limit in the whole fleet, of which `spec.limit` is a part.
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              maxLength: 64
                              minimum: 0
                              not:
                                enum: [true, false]
                              minProperties: 1
                              maxProperties: 0
                              minItems: 1
                              maxItems: 0
                          guarantee:
                            type: object
                            description: Its guarantee in the whole fleet.
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              maxLength: 64
                              minimum: 0
                              not:
                                enum: [true, false]
                              minProperties: 1
                              maxProperties: 0
                              minItems: 1
                              maxItems: 0
                          firm:
                            type: object
                            description: This cluster's part of that, for pods that cannot be reclaimed.
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              maxLength: 64
                              minimum: 0
                              not:
                                enum: [true, false]
                              minProperties: 1
                              maxProperties: 0
                              minItems: 1
                              maxItems: 0
                          served: {type: boolean, description: 'It waits here, and has a slice elsewhere.'}
                          recalled: {type: boolean, description: 'What it uses past `spec.limit` is to be taken back, for
                              its group.'}
                          keepsOne: {type: boolean, description: 'Even so, its last pod or gang is not.'}
                required: [namespaceSelector]
                x-kubernetes-validations:
                - {rule: '!has(self.template) || !(has(self.template.group) || has(self.template.fleet))', message: 'leave
                    group and fleet out of the template, since its tenants are in this group'}
            default: {}
          status:
            type: object
            properties:
              share:
                type: object
                description: The sum of its members' shares.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              used:
                type: object
                description: What its pods and volume claims request now.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              waiting:
                type: object
                description: What its queued pods request. Quota tenants have none.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              budget:
                type: object
                description: If it has a budget.
                properties:
                  gpuHours:
                    type: object
                    description: The budget that these figures are of.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  spent:
                    type: object
                    description: GPU-hours in this period, to within a hundredth of the budget.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  runsOut: {type: string, description: 'When, at the present use. Absent if not in this period.'}
                  resets: {type: string, description: When the period ends.}
              fleet:
                type: object
                description: 'On a hub: the same for its FleetAllocators.'
                properties:
                  share:
                    type: object
                    description: The sum of its members' slices.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  used:
                    type: object
                    description: What its pods and volume claims request now.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  waiting:
                    type: object
                    description: What its queued pods request. Quota tenants have none.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  budget:
                    type: object
                    description: If it has a budget.
                    properties:
                      gpuHours:
                        type: object
                        description: The budget that these figures are of.
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          maxLength: 64
                          minimum: 0
                          not:
                            enum: [true, false]
                          minProperties: 1
                          maxProperties: 0
                          minItems: 1
                          maxItems: 0
                      spent:
                        type: object
                        description: GPU-hours in this period, to within a hundredth of the budget.
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          maxLength: 64
                          minimum: 0
                          not:
                            enum: [true, false]
                          minProperties: 1
                          maxProperties: 0
                          minItems: 1
                          maxItems: 0
                      runsOut: {type: string, description: 'When, at the present use. Absent if not in this period.'}
                      resets: {type: string, description: When the period ends.}
                  conditions:
                    type: array
                    description: '`Ready` is True while every setting is in force. Otherwise it names the cause and the cure.'
                    items:
                      type: object
                      properties:
                        type: {type: string}
                        status:
                          type: string
                          enum: ['False', 'True', Unknown]
                        reason: {type: string}
                        message: {type: string}
                        observedGeneration: {type: integer}
                        lastTransitionTime: {type: string}
                      required: [type, status]
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys: [type]
              conditions:
                type: array
                description: '`Ready` is True while every setting is in force. Otherwise it names the cause and the cure.'
                items:
                  type: object
                  properties:
                    type: {type: string}
                    status:
                      type: string
                      enum: ['False', 'True', Unknown]
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
                    lastTransitionTime: {type: string}
                  required: [type, status]
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sharepolicies.fleetshare.dev
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: fleetshare.dev
  scope: Cluster
  names:
    kind: SharePolicy
    listKind: SharePolicyList
    plural: sharepolicies
    singular: sharepolicy
    categories: [fleetshare]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: CPU, type: string, jsonPath: .status.pool.cpu}
    - {name: Memory, type: string, jsonPath: .status.pool.memory}
    - {name: GPU, type: string, jsonPath: .status.pool.nvidia\.com/gpu}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        description: Says what the pool is. It is optional, and its name is `default`.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              nodeSelector:
                type: object
                description: Only nodes with all these labels are in the pool.
                additionalProperties: {type: string}
              resources:
                type: array
                description: What is shared. By default CPU, memory, GPUs, and whatever an allocator, group or policy names.
                items: {type: string}
              capacity:
                type: object
                description: 'Figures that replace what the nodes have: `storage`, or an autoscaler''s maximum.'
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              scaleUpTimeout: {type: string, description: How long a pod waits for a new node before the pool falls back to
                  the nodes there are., default: 15m, pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$', maxLength: 32}
              scaleUpRetry: {type: string, description: How long after that `capacity` is tried again., default: 10m, pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$',
                maxLength: 32}
              models:
                type: array
                description: GPU models. A node has the first that selects it.
                items:
                  type: object
                  properties:
                    name: {type: string, description: What follows the `@` in a resource's name.}
                    resource: {type: string, description: The resource that it is a model of., default: nvidia.com/gpu}
                    nodeSelector:
                      type: object
                      description: The labels of its nodes. Without any, it is the product of that name.
                      additionalProperties: {type: string}
                    value:
                      description: 'What one whole GPU of it counts for: 0.001 to 1,000,000.'
                      default: 1
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                    price:
                      description: Of one GPU-hour, in the policy's `currency`.
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  required: [name]
              deviceClasses:
                type: array
                description: Claimed devices that count, beside NVIDIA's and AMD's. A device has the first that selects it.
                items:
                  type: object
                  properties:
                    name: {type: string, description: Of the DeviceClass., maxLength: 253}
                    resource: {type: string, description: 'What each device that it selects counts as, through whichever class
                        it is claimed.', pattern: '^[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-A-Za-z0-9_.]*$', maxLength: 317}
                  required: [name, resource]
                maxItems: 64
              placement:
                type: string
                description: '`Pack` steers a queue''s pods to the fullest nodes. `Scheduler` leaves that to kube-scheduler.'
                enum: [Pack, Scheduler]
              consolidate: {type: boolean, description: Whether small pods may be moved to clear a node for a large one.}
              topology:
                type: array
                description: The node labels that name blocks, racks and the like, the widest first.
                items: {type: string, pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'}
                maxItems: 16
              bindTimeout: {type: string, description: 'How long a gang has to be bound whole, before it is queued again.',
                pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$', maxLength: 32}
              reclaim:
                type: string
                description: How lent capacity is taken back. `Patient` waits in proportion to the work that would be lost.
                default: Evict
                enum: [Evict, Never, Patient]
              reclaimAfter: {type: string, description: How long a pod waits before capacity is taken back for it., default: 30s,
                pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$', maxLength: 32}
              reclaimWithin: {type: string, description: 'How long a job within its share waits for borrowers at most. By
                  default 1h, or 3d if `Patient`.', pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$', maxLength: 32}
              evictionNotice: {type: string, description: How long before its eviction a pod is told., pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$',
                maxLength: 32}
              maxGracePeriod: {type: string, description: The most time that a victim gets to stop., pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$',
                maxLength: 32}
              minRuntime: {type: string, description: How long a pod runs before it may be evicted., default: 5m, pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$',
                maxLength: 32}
              maxEvictionsPerMinute: {type: integer, description: In the whole cluster. A larger gang goes after a minute
                  with none., default: 100, minimum: 1, maximum: 1000000}
              notReclaimable:
                type: array
                description: Pods that any of these selects are never evicted.
                items:
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      description: Labels that must have these values.
                      additionalProperties: {type: string, pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'}
                      maxProperties: 64
                      x-kubernetes-validations:
                      - {rule: 'self.all(k, k.matches(''^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'')
                          || (k.matches(''^$'') && !k.matches(''^$'')))', message: a key cannot be enforced; write a label
                          like job or example.com/job, messageExpression: '''%s cannot be enforced; write a label like job
                          or example.com/job''.format([self.filter(k, !(k.matches(''^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'')
                          || (k.matches(''^$'') && !k.matches(''^$''))))[0]])'}
                    matchExpressions:
                      type: array
                      description: All must hold.
                      items:
                        type: object
                        properties:
                          key: {type: string, description: The label., pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'}
                          operator:
                            type: string
                            description: How to compare.
                            enum: [DoesNotExist, Exists, In, NotIn]
                          values:
                            type: array
                            description: For `In` and `NotIn`.
                            items: {type: string}
                        required: [key, operator]
                        x-kubernetes-validations:
                        - {rule: '(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)',
                          message: 'give values with In and NotIn, and none with Exists and DoesNotExist'}
                      maxItems: 64
                  x-kubernetes-validations:
                  - {rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions)
                      > 0), message: give matchLabels or matchExpressions}
                maxItems: 16
              workloads:
                type: array
                description: More kinds of job. A pod is of the first that fits.
                items:
                  type: object
                  properties:
                    name: {type: string, description: What messages call it., pattern: ^.+$, maxLength: 253}
                    jobLabels:
                      type: array
                      description: Pods that agree in all these labels are one job.
                      items: {type: string, pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'}
                      maxItems: 8
                    selector:
                      type: object
                      description: Its pods. By default all that have those labels.
                      properties:
                        matchLabels:
                          type: object
                          description: Labels that must have these values.
                          additionalProperties: {type: string, pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'}
                          maxProperties: 64
                          x-kubernetes-validations:
                          - {rule: 'self.all(k, k.matches(''^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'')
                              || (k.matches(''^$'') && !k.matches(''^$'')))', message: a key cannot be enforced; write a label
                              like job or example.com/job, messageExpression: '''%s cannot be enforced; write a label like
                              job or example.com/job''.format([self.filter(k, !(k.matches(''^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'')
                              || (k.matches(''^$'') && !k.matches(''^$''))))[0]])'}
                        matchExpressions:
                          type: array
                          description: All must hold.
                          items:
                            type: object
                            properties:
                              key: {type: string, description: The label., pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'}
                              operator:
                                type: string
                                description: How to compare.
                                enum: [DoesNotExist, Exists, In, NotIn]
                              values:
                                type: array
                                description: For `In` and `NotIn`.
                                items: {type: string}
                            required: [key, operator]
                            x-kubernetes-validations:
                            - {rule: '(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)',
                              message: 'give values with In and NotIn, and none with Exists and DoesNotExist'}
                          maxItems: 64
                    minPodsFrom:
                      type: object
                      description: Where its pods have the size of their gang.
                      properties:
                        label: {type: string, description: A label of its pods., pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'}
                        annotation: {type: string, description: An annotation of its pods., pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'}
                        env: {type: string, description: A variable of a container's., pattern: ^.+$, maxLength: 253}
                      x-kubernetes-validations:
                      - {rule: '[has(self.label), has(self.annotation), has(self.env)].filter(x, x).size() == 1', message: 'give
                          one of label, annotation and env'}
                    heads:
                      type: object
                      description: Its driver or head. The other pods are its workers.
                      properties:
                        matchLabels:
                          type: object
                          description: Labels that must have these values.
                          additionalProperties: {type: string, pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'}
                          maxProperties: 64
                          x-kubernetes-validations:
                          - {rule: 'self.all(k, k.matches(''^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'')
                              || (k.matches(''^$'') && !k.matches(''^$'')))', message: a key cannot be enforced; write a label
                              like job or example.com/job, messageExpression: '''%s cannot be enforced; write a label like
                              job or example.com/job''.format([self.filter(k, !(k.matches(''^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'')
                              || (k.matches(''^$'') && !k.matches(''^$''))))[0]])'}
                        matchExpressions:
                          type: array
                          description: All must hold.
                          items:
                            type: object
                            properties:
                              key: {type: string, description: The label., pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'}
                              operator:
                                type: string
                                description: How to compare.
                                enum: [DoesNotExist, Exists, In, NotIn]
                              values:
                                type: array
                                description: For `In` and `NotIn`.
                                items: {type: string}
                            required: [key, operator]
                            x-kubernetes-validations:
                            - {rule: '(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)',
                              message: 'give values with In and NotIn, and none with Exists and DoesNotExist'}
                          maxItems: 64
                      x-kubernetes-validations:
                      - {rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions)
                          > 0), message: give matchLabels or matchExpressions}
                  required: [name]
                  x-kubernetes-validations:
                  - {rule: has(self.jobLabels) && size(self.jobLabels) > 0, message: give at least one of jobLabels}
                maxItems: 16
              surgeTimeout: {type: string, description: 'How long a rolling update or a drain may pass a share, from its last
                  progress.', default: 10m, pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$', maxLength: 32}
              usageHalfLife: {type: string, description: 'With this, who has had less than their part lately gets more now.',
                pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$', maxLength: 32}
              currency: {type: string, description: Of the prices., pattern: '^[A-Z]{3}$'}
              idle:
                type: object
                description: Finds the pods whose GPUs do nothing.
                properties:
                  prometheusURL: {type: string, description: Of a Prometheus that scrapes NVIDIA's DCGM exporter., pattern: '^https?://[^/?#
                      ]+[^?# ]*$', maxLength: 2048}
                  below: {type: number, description: 'A GPU is idle under this utilization, in percent.', default: 5, minimum: 0,
                    maximum: 100}
                  after: {type: string, description: For how long all of a pod's GPUs must be., default: 2h, pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$',
                    maxLength: 32}
                  action:
                    type: string
                    description: With `Reclaim` such a pod is evicted once another job waits for it.
                    default: Warn
                    enum: [Reclaim, Warn]
                required: [prometheusURL]
              fleetWeight: {type: integer, description: 'The weight of a fleet''s tenants together, if there are any.', default: 1,
                minimum: 0, maximum: 1000000}
            default: {}
          status:
            type: object
            properties:
              pool:
                type: object
                description: What there is to share.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              conditions:
                type: array
                description: '`Ready` is True while every setting is in force. Otherwise it names the cause and the cure.'
                items:
                  type: object
                  properties:
                    type: {type: string}
                    status:
                      type: string
                      enum: ['False', 'True', Unknown]
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
                    lastTransitionTime: {type: string}
                  required: [type, status]
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
        x-kubernetes-validations:
        - {rule: self.metadata.name == 'default', message: metadata.name must be default}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpuquotas.throttlecontroller.example.com
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: throttlecontroller.example.com
  scope: Namespaced
  names:
    kind: GPUQuota
    listKind: GPUQuotaList
    plural: gpuquotas
    singular: gpuquota
    categories: [fleetshare]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Requests-Used, type: string, jsonPath: .status.used.requests\.gpu}
    - {name: Requests-Hard, type: string, jsonPath: .status.hard.requests\.gpu}
    - {name: Limits-Used, type: string, jsonPath: .status.used.limits\.gpu}
    - {name: Limits-Hard, type: string, jsonPath: .status.hard.limits\.gpu}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        description: A hard limit on the GPUs of a namespace's pods.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              hard:
                type: object
                description: '`requests.gpu` and `limits.gpu` count whole GPUs of any vendor. Or name a resource or model.'
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - {type: integer}
                  - {type: string}
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                maxProperties: 64
                x-kubernetes-validations:
                - {rule: 'self.all(k, k.matches(''^((requests|limits)[.])?gpu$'') || (k.matches(''^((requests|limits)[.])?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?(@[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'')
                    && !k.matches(''(^|[.])(count|kubernetes[.]io|k8s[.]io)/|^((requests|limits)[.]){2}'')))', message: 'a
                    key cannot be enforced; use requests.gpu, limits.gpu, or one resource or model such as requests.nvidia.com/gpu@h100',
                  messageExpression: '''%s cannot be enforced; use requests.gpu, limits.gpu, or one resource or model such
                    as requests.nvidia.com/gpu@h100''.format([self.filter(k, !(k.matches(''^((requests|limits)[.])?gpu$'')
                    || (k.matches(''^((requests|limits)[.])?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?(@[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'')
                    && !k.matches(''(^|[.])(count|kubernetes[.]io|k8s[.]io)/|^((requests|limits)[.]){2}''))))[0]])'}
              scopes:
                type: array
                description: It covers only pods in all these scopes.
                items:
                  type: string
                  enum: [BestEffort, CrossNamespacePodAffinity, NotBestEffort, NotTerminating, PriorityClass, Terminating]
                maxItems: 64
              scopeSelector:
                type: object
                description: It covers only pods whose scopes match.
                properties:
                  matchExpressions:
                    type: array
                    description: All must hold.
                    items:
                      type: object
                      properties:
                        scopeName:
                          type: string
                          description: As in a ResourceQuota.
                          enum: [BestEffort, CrossNamespacePodAffinity, NotBestEffort, NotTerminating, PriorityClass, Terminating]
                        operator:
                          type: string
                          description: How to compare.
                          enum: [DoesNotExist, Exists, In, NotIn]
                        values:
                          type: array
                          description: For `In` and `NotIn`.
                          items: {type: string}
                      required: [scopeName, operator]
                      x-kubernetes-validations:
                      - {rule: '(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)', message: 'give
                          values with In and NotIn, and none with Exists and DoesNotExist'}
                      - {rule: self.scopeName == 'PriorityClass' || self.operator == 'Exists', message: use the operator Exists
                          with every scope but PriorityClass}
                    maxItems: 64
            x-kubernetes-validations:
            - {rule: '!(has(self.scopes) && ''Terminating'' in self.scopes && ''NotTerminating'' in self.scopes)', message: no
                pod is both Terminating and NotTerminating; remove one from scopes}
            - {rule: '!(has(self.scopes) && ''BestEffort'' in self.scopes && ''NotBestEffort'' in self.scopes)', message: no
                pod is both BestEffort and NotBestEffort; remove one from scopes}
            default: {}
          status:
            type: object
            properties:
              hard:
                type: object
                description: The limits that `used` is counted for.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              used:
                type: object
                description: What the pods and claims that it covers are charged.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              reservations:
                type: object
                description: 'By UID: room held for admitted writes that are not yet in `used`.'
                additionalProperties: {type: string}
                x-kubernetes-map-type: atomic
              counted:
                type: object
                description: Keeps a replica whose cache is behind from counting.
                properties:
                  generation: {type: integer, description: Of the spec that was counted for.}
                  versions:
                    type: object
                    description: 'By kind: the newest `resourceVersion` that was counted.'
                    additionalProperties: {type: string}
              conditions:
                type: array
                description: '`Ready` is True while every setting is in force. Otherwise it names the cause and the cure.'
                items:
                  type: object
                  properties:
                    type: {type: string}
                    status:
                      type: string
                      enum: ['False', 'True', Unknown]
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
                    lastTransitionTime: {type: string}
                  required: [type, status]
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: allocatorquotas.fleetshare.dev
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: fleetshare.dev
  scope: Namespaced
  names:
    kind: AllocatorQuota
    listKind: AllocatorQuotaList
    plural: allocatorquotas
    singular: allocatorquota
    categories: [fleetshare]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: CPU-Used, type: string, jsonPath: .status.used.requests\.cpu}
    - {name: CPU-Hard, type: string, jsonPath: .status.hard.requests\.cpu}
    - {name: GPU-Used, type: string, jsonPath: .status.used.requests\.nvidia\.com/gpu}
    - {name: GPU-Hard, type: string, jsonPath: .status.hard.requests\.nvidia\.com/gpu}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        description: A hard limit on all the pods and volume claims of a namespace.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              hard:
                type: object
                description: ResourceQuota's keys for compute, extended resources, `pods` and storage claims; and GPU models.
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - {type: integer}
                  - {type: string}
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                maxProperties: 64
                x-kubernetes-validations:
                - {rule: 'self.all(k, k.matches(''^(((requests|limits)[.])?(cpu|memory|ephemeral-storage|hugepages-[1-9][0-9]{0,9}[KMG]i)|pods|([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}[.]storageclass[.]storage[.]k8s[.]io/)?(requests[.]storage|persistentvolumeclaims))$'')
                    || (k.matches(''^((requests|limits)[.])?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?(@[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'')
                    && !k.matches(''(^|[.])(count|kubernetes[.]io|k8s[.]io)/|^((requests|limits)[.]){2}'')))', message: 'a
                    key cannot be enforced; use keys such as requests.cpu, limits.memory, requests.nvidia.com/gpu, pods, requests.storage
                    or persistentvolumeclaims', messageExpression: '''%s cannot be enforced; use keys such as requests.cpu,
                    limits.memory, requests.nvidia.com/gpu, pods, requests.storage or persistentvolumeclaims''.format([self.filter(k,
                    !(k.matches(''^(((requests|limits)[.])?(cpu|memory|ephemeral-storage|hugepages-[1-9][0-9]{0,9}[KMG]i)|pods|([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}[.]storageclass[.]storage[.]k8s[.]io/)?(requests[.]storage|persistentvolumeclaims))$'')
                    || (k.matches(''^((requests|limits)[.])?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?(@[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'')
                    && !k.matches(''(^|[.])(count|kubernetes[.]io|k8s[.]io)/|^((requests|limits)[.]){2}''))))[0]])'}
            default: {}
          status:
            type: object
            properties:
              hard:
                type: object
                description: The limits that `used` is counted for.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              used:
                type: object
                description: What the pods and claims that it covers are charged.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              reservations:
                type: object
                description: 'By UID: room held for admitted writes that are not yet in `used`.'
                additionalProperties: {type: string}
                x-kubernetes-map-type: atomic
              counted:
                type: object
                description: Keeps a replica whose cache is behind from counting.
                properties:
                  generation: {type: integer, description: Of the spec that was counted for.}
                  versions:
                    type: object
                    description: 'By kind: the newest `resourceVersion` that was counted.'
                    additionalProperties: {type: string}
              conditions:
                type: array
                description: '`Ready` is True while every setting is in force. Otherwise it names the cause and the cure.'
                items:
                  type: object
                  properties:
                    type: {type: string}
                    status:
                      type: string
                      enum: ['False', 'True', Unknown]
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
                    lastTransitionTime: {type: string}
                  required: [type, status]
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobquotas.fleetshare.dev
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: fleetshare.dev
  scope: Namespaced
  names:
    kind: JobQuota
    listKind: JobQuotaList
    plural: jobquotas
    singular: jobquota
    categories: [fleetshare]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Weight, type: integer, jsonPath: .spec.weight}
    - {name: CPU-Used, type: string, jsonPath: .status.used.requests\.cpu}
    - {name: CPU-Hard, type: string, jsonPath: .status.hard.requests\.cpu}
    - {name: GPU-Used, type: string, jsonPath: .status.used.requests\.nvidia\.com/gpu}
    - {name: GPU-Hard, type: string, jsonPath: .status.hard.requests\.nvidia\.com/gpu}
    - {name: GPU-Share, type: string, jsonPath: .status.share.nvidia\.com/gpu}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        description: A hard limit, and a share of the tenant's, for the pods and claims that a selector picks.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              hard:
                type: object
                description: ResourceQuota's keys for compute, extended resources, `pods` and storage claims; and GPU models.
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - {type: integer}
                  - {type: string}
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                maxProperties: 64
                x-kubernetes-validations:
                - {rule: 'self.all(k, k.matches(''^(((requests|limits)[.])?(cpu|memory|ephemeral-storage|hugepages-[1-9][0-9]{0,9}[KMG]i)|pods|([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}[.]storageclass[.]storage[.]k8s[.]io/)?(requests[.]storage|persistentvolumeclaims))$'')
                    || (k.matches(''^((requests|limits)[.])?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?(@[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'')
                    && !k.matches(''(^|[.])(count|kubernetes[.]io|k8s[.]io)/|^((requests|limits)[.]){2}'')))', message: 'a
                    key cannot be enforced; use keys such as requests.cpu, limits.memory, requests.nvidia.com/gpu, pods, requests.storage
                    or persistentvolumeclaims', messageExpression: '''%s cannot be enforced; use keys such as requests.cpu,
                    limits.memory, requests.nvidia.com/gpu, pods, requests.storage or persistentvolumeclaims''.format([self.filter(k,
                    !(k.matches(''^(((requests|limits)[.])?(cpu|memory|ephemeral-storage|hugepages-[1-9][0-9]{0,9}[KMG]i)|pods|([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}[.]storageclass[.]storage[.]k8s[.]io/)?(requests[.]storage|persistentvolumeclaims))$'')
                    || (k.matches(''^((requests|limits)[.])?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?(@[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'')
                    && !k.matches(''(^|[.])(count|kubernetes[.]io|k8s[.]io)/|^((requests|limits)[.]){2}''))))[0]])'}
              selector:
                type: object
                description: The labels of its pods and volume claims. `{}` picks all.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that must have these values.
                    additionalProperties: {type: string, pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'}
                    maxProperties: 64
                    x-kubernetes-validations:
                    - {rule: 'self.all(k, k.matches(''^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'')
                        || (k.matches(''^$'') && !k.matches(''^$'')))', message: a key cannot be enforced; write a label like
                        job or example.com/job, messageExpression: '''%s cannot be enforced; write a label like job or example.com/job''.format([self.filter(k,
                        !(k.matches(''^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'')
                        || (k.matches(''^$'') && !k.matches(''^$''))))[0]])'}
                  matchExpressions:
                    type: array
                    description: All must hold.
                    items:
                      type: object
                      properties:
                        key: {type: string, description: The label., pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'}
                        operator:
                          type: string
                          description: How to compare.
                          enum: [DoesNotExist, Exists, In, NotIn]
                        values:
                          type: array
                          description: For `In` and `NotIn`.
                          items: {type: string}
                      required: [key, operator]
                      x-kubernetes-validations:
                      - {rule: '(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)', message: 'give
                          values with In and NotIn, and none with Exists and DoesNotExist'}
                    maxItems: 64
              weight: {type: integer, description: 'Its part of the tenant''s share. In a Quota tenant, this needs a `request`.',
                default: 1, minimum: 0, maximum: 1000000}
              request:
                type: object
                description: Gives it a share. A Quota tenant refuses pods past that; a queue puts those past this last.
                properties:
                  resources:
                    type: object
                    description: A total. An absent key means zero.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  unit:
                    type: object
                    description: One unit of work, which is granted whole or not at all.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  count: {type: integer, description: How many units it wants., minimum: 0, maximum: 2147483647}
                x-kubernetes-validations:
                - {rule: '!(has(dyn(self).resources) && has(dyn(self).unit))', message: 'give either resources, or unit and
                    count, not both'}
                - {rule: has(dyn(self).unit) == has(self.count), message: 'unit and count go together: give both or neither'}
              minPods: {type: integer, description: 'How many of its pods are released together, in a Queue tenant.', minimum: 1,
                maximum: 2147483647}
            required: [selector]
          status:
            type: object
            properties:
              hard:
                type: object
                description: The limits that `used` is counted for.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              used:
                type: object
                description: What the pods and claims that it covers are charged.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              reservations:
                type: object
                description: 'By UID: room held for admitted writes that are not yet in `used`.'
                additionalProperties: {type: string}
                x-kubernetes-map-type: atomic
              counted:
                type: object
                description: Keeps a replica whose cache is behind from counting.
                properties:
                  generation: {type: integer, description: Of the spec that was counted for.}
                  versions:
                    type: object
                    description: 'By kind: the newest `resourceVersion` that was counted.'
                    additionalProperties: {type: string}
              conditions:
                type: array
                description: '`Ready` is True while every setting is in force. Otherwise it names the cause and the cure.'
                items:
                  type: object
                  properties:
                    type: {type: string}
                    status:
                      type: string
                      enum: ['False', 'True', Unknown]
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
                    lastTransitionTime: {type: string}
                  required: [type, status]
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
              share:
                type: object
                description: Its part of the tenant's share, if it has a `request`.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              waiting:
                type: object
                description: What its queued pods request. Quota tenants have none.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
        required: [spec]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacityreservations.fleetshare.dev
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: fleetshare.dev
  scope: Cluster
  names:
    kind: CapacityReservation
    listKind: CapacityReservationList
    plural: capacityreservations
    singular: capacityreservation
    categories: [fleetshare]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Tenant, type: string, jsonPath: .spec.tenant}
    - {name: GPU, type: string, jsonPath: .status.reserved.nvidia\.com/gpu}
    - {name: Start, type: string, jsonPath: .spec.start}
    - {name: Duration, type: string, jsonPath: .spec.duration}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        description: Gives a Queue tenant GPUs on top of its share, from a time and for a time.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              tenant: {type: string, description: The namespace of a Queue tenant., pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'}
              resources:
                type: object
                description: What it gets on top of its share.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              start: {type: string, description: In RFC 3339., pattern: '^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]{1,9})?(Z|[-+][0-9]{2}:[0-9]{2})$'}
              duration: {type: string, description: From then., pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$', maxLength: 32}
              nodeSelector:
                type: object
                description: Only nodes with all these labels are reserved.
                additionalProperties: {type: string, pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'}
                maxProperties: 64
                x-kubernetes-validations:
                - {rule: 'self.all(k, k.matches(''^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'')
                    || (k.matches(''^$'') && !k.matches(''^$'')))', message: a key cannot be enforced; write a label like
                    job or example.com/job, messageExpression: '''%s cannot be enforced; write a label like job or example.com/job''.format([self.filter(k,
                    !(k.matches(''^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'')
                    || (k.matches(''^$'') && !k.matches(''^$''))))[0]])'}
            required: [tenant, resources, start, duration]
          status:
            type: object
            properties:
              reserved:
                type: object
                description: As much of `spec.resources` as it is sure of.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              nodes:
                type: array
                description: Jobs that could not be evicted in time are kept off these.
                items: {type: string}
              conditions:
                type: array
                description: '`Ready` is True while every setting is in force. Otherwise it names the cause and the cure.'
                items:
                  type: object
                  properties:
                    type: {type: string}
                    status:
                      type: string
                      enum: ['False', 'True', Unknown]
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
                    lastTransitionTime: {type: string}
                  required: [type, status]
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
        required: [spec]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queuelistings.fleetshare.dev
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: fleetshare.dev
  scope: Namespaced
  names: {kind: QueueListing, listKind: QueueListingList, plural: queuelistings, singular: queuelisting}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        description: What `fleetshare queue` shows, as the controller writes it. Its fields are internal.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              digest: {type: string, description: Of `data`.}
              data: {type: string, description: 'JSON, compressed with zlib, in base64.'}
            default: {}
          status:
            type: object
            properties:
              conditions:
                type: array
                description: '`Ready` is True while every setting is in force. Otherwise it names the cause and the cure.'
                items:
                  type: object
                  properties:
                    type: {type: string}
                    status:
                      type: string
                      enum: ['False', 'True', Unknown]
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
                    lastTransitionTime: {type: string}
                  required: [type, status]
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
        x-kubernetes-validations:
        - {rule: self.metadata.name == 'fleetshare', message: metadata.name must be fleetshare}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: usagerecords.fleetshare.dev
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: fleetshare.dev
  scope: Namespaced
  names: {kind: UsageRecord, listKind: UsageRecordList, plural: usagerecords, singular: usagerecord}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        description: What `fleetshare report` reads, as the controller writes it. Its fields are internal.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              version: {type: integer, description: Of the format of `data`.}
              until: {type: integer, description: 'Up to when it has counted, in seconds since the epoch.'}
              data: {type: string, description: 'JSON, compressed with zlib, in base64.'}
            default: {}
          status:
            type: object
            properties:
              conditions:
                type: array
                description: '`Ready` is True while every setting is in force. Otherwise it names the cause and the cure.'
                items:
                  type: object
                  properties:
                    type: {type: string}
                    status:
                      type: string
                      enum: ['False', 'True', Unknown]
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
                    lastTransitionTime: {type: string}
                  required: [type, status]
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetallocators.fleetshare.dev
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: fleetshare.dev
  scope: Cluster
  names:
    kind: FleetAllocator
    listKind: FleetAllocatorList
    plural: fleetallocators
    singular: fleetallocator
    categories: [fleetshare]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Weight, type: integer, jsonPath: .spec.weight}
    - {name: CPU, type: string, jsonPath: .status.share.cpu}
    - {name: Memory, type: string, jsonPath: .status.share.memory}
    - {name: GPU, type: string, jsonPath: .status.share.nvidia\.com/gpu}
    - {name: Group, type: string, jsonPath: .spec.group}
    - {name: GPU-Used, type: string, jsonPath: .status.used.nvidia\.com/gpu, priority: 1}
    - {name: GPU-Waiting, type: string, jsonPath: .status.waiting.nvidia\.com/gpu, priority: 1}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        description: 'On a hub: a tenant with a weighted share of the whole fleet.'
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              namespace: {type: string, description: The tenant's namespace in every cluster. By default this name., pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$'}
              weight: {type: integer, description: 'Its part of the fleet, relative to its siblings. With 0 it gets only what
                  they don''t want.', default: 1, minimum: 0, maximum: 1000000}
              guarantee:
                type: object
                description: The floor of its share of the fleet. An absent key means zero.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              limit:
                type: object
                description: The most that it runs in all clusters together.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              group: {type: string, description: The QuotaGroup on the hub that it belongs to., pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$',
                maxLength: 253}
              clusterSelector:
                type: object
                description: The clusters that it may use. By default all.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that must have these values.
                    additionalProperties: {type: string, pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'}
                    maxProperties: 64
                    x-kubernetes-validations:
                    - {rule: 'self.all(k, k.matches(''^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'')
                        || (k.matches(''^$'') && !k.matches(''^$'')))', message: a key cannot be enforced; write a label like
                        job or example.com/job, messageExpression: '''%s cannot be enforced; write a label like job or example.com/job''.format([self.filter(k,
                        !(k.matches(''^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'')
                        || (k.matches(''^$'') && !k.matches(''^$''))))[0]])'}
                  matchExpressions:
                    type: array
                    description: All must hold.
                    items:
                      type: object
                      properties:
                        key: {type: string, description: The label., pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'}
                        operator:
                          type: string
                          description: How to compare.
                          enum: [DoesNotExist, Exists, In, NotIn]
                        values:
                          type: array
                          description: For `In` and `NotIn`.
                          items: {type: string}
                      required: [key, operator]
                      x-kubernetes-validations:
                      - {rule: '(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)', message: 'give
                          values with In and NotIn, and none with Exists and DoesNotExist'}
                    maxItems: 64
              jobOrder:
                type: string
                description: The order of jobs in a queue. With `Priority` a pod also preempts its tenant's lower ones.
                default: DRF
                enum: [DRF, FIFO, Priority]
              minRuntime: {type: string, description: 'In a queue: in place of the policy''s `minRuntime`.', pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$',
                maxLength: 32}
              maxRuntime: {type: string, description: 'In a queue: the time limit of each run of a job.', pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$',
                maxLength: 32}
              keep:
                type: object
                description: The part of its guarantee that is never lent.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              suspendJobs: {type: boolean, description: 'In a queue, new jobs wait suspended, with no pods.'}
              users:
                type: object
                description: Shares a queue among its users; `{}` equally. Any other tenant only records them.
                properties:
                  label: {type: string, description: The label that names the user of what a service account creates., pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,9}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'}
                  limit:
                    type: object
                    description: The most that each user may run.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  overrides:
                    type: array
                    description: The users who have other terms.
                    items:
                      type: object
                      properties:
                        name: {type: string, description: As `fleetshare queue -o json` has it.}
                        weight: {type: integer, description: 'Their part of the tenant, where that of any other user is 1.',
                          default: 1, minimum: 0, maximum: 1000000}
                        limit:
                          type: object
                          description: In place of `users.limit`, in the resources that it names.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            maxLength: 64
                            minimum: 0
                            not:
                              enum: [true, false]
                            minProperties: 1
                            maxProperties: 0
                            minItems: 1
                            maxItems: 0
                      required: [name]
                    maxItems: 10000
              budget:
                type: object
                description: How much GPU time it may spend.
                properties:
                  gpuHours:
                    type: object
                    description: For each period, by resource or model.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  period:
                    type: string
                    description: In UTC. A week begins on Monday.
                    default: Month
                    enum: [Day, Month, Week]
                  whenSpent:
                    type: string
                    description: '`Borrow` leaves a queue its guarantee and what is idle. With `Stop` no new job starts.'
                    default: Borrow
                    enum: [Borrow, Stop]
              whenDown:
                type: string
                description: With `Allow`, new pods pass its queue and hard limits while Fleetshare is unreachable.
                enum: [Allow, Refuse]
            default: {}
          status:
            type: object
            properties:
              share:
                type: object
                description: The sum of its slices, which is no more than it has pods for.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              used:
                type: object
                description: What its released pods request.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              waiting:
                type: object
                description: What its queued pods request.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  maxLength: 64
                  minimum: 0
                  not:
                    enum: [true, false]
                  minProperties: 1
                  maxProperties: 0
                  minItems: 1
                  maxItems: 0
              clusters:
                type: array
                description: Those where it has pods, a part of a limit, or trouble.
                items:
                  type: object
                  properties:
                    name: {type: string, description: The cluster.}
                    share:
                      type: object
                      description: Its slice.
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        maxLength: 64
                        minimum: 0
                        not:
                          enum: [true, false]
                        minProperties: 1
                        maxProperties: 0
                        minItems: 1
                        maxItems: 0
                    used:
                      type: object
                      description: What its released pods request.
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        maxLength: 64
                        minimum: 0
                        not:
                          enum: [true, false]
                        minProperties: 1
                        maxProperties: 0
                        minItems: 1
                        maxItems: 0
                    waiting:
                      type: object
                      description: What its queued pods request.
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        maxLength: 64
                        minimum: 0
                        not:
                          enum: [true, false]
                        minProperties: 1
                        maxProperties: 0
                        minItems: 1
                        maxItems: 0
                    limit:
                      type: object
                      description: This cluster's part of its limits.
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        maxLength: 64
                        minimum: 0
                        not:
                          enum: [true, false]
                        minProperties: 1
                        maxProperties: 0
                        minItems: 1
                        maxItems: 0
                    state:
                      type: string
                      description: What is amiss there, if anything.
                      enum: [Blocked, Dropped, Flagged, Stale]
                  required: [name]
                x-kubernetes-list-type: atomic
              budget:
                type: object
                description: If it has a budget.
                properties:
                  gpuHours:
                    type: object
                    description: The budget that these figures are of.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  spent:
                    type: object
                    description: GPU-hours in this period, to within a hundredth of the budget.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  runsOut: {type: string, description: 'When, at the present use. Absent if not in this period.'}
                  resets: {type: string, description: When the period ends.}
              conditions:
                type: array
                description: '`Ready` is True while every setting is in force. Otherwise it names the cause and the cure.'
                items:
                  type: object
                  properties:
                    type: {type: string}
                    status:
                      type: string
                      enum: ['False', 'True', Unknown]
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
                    lastTransitionTime: {type: string}
                  required: [type, status]
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustershares.fleetshare.dev
  labels: {app.kubernetes.io/name: fleetshare, app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: fleetshare.dev
  scope: Namespaced
  names:
    kind: ClusterShare
    listKind: ClusterShareList
    plural: clustershares
    singular: clustershare
    categories: [fleetshare]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: CPU, type: string, jsonPath: .status.report.pool.cpu}
    - {name: Memory, type: string, jsonPath: .status.report.pool.memory}
    - {name: GPU, type: string, jsonPath: .status.report.pool.nvidia\.com/gpu}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        description: 'On a hub: makes the cluster of its namespace part of the fleet. Its fields are internal.'
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            properties:
              writer: {type: string, description: The hub's leader. It alone changes the slices.}
              slices:
                type: array
                description: Absent until the hub has first written them.
                items:
                  type: object
                  properties:
                    namespace: {type: string, pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$'}
                    name: {type: string, description: Its FleetAllocator.}
                    weight: {type: integer, default: 1, minimum: 0, maximum: 1000000}
                    limit:
                      type: object
                      description: This cluster's part.
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        maxLength: 64
                        minimum: 0
                        not:
                          enum: [true, false]
                        minProperties: 1
                        maxProperties: 0
                        minItems: 1
                        maxItems: 0
                    keep:
                      type: object
                      description: Likewise.
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        maxLength: 64
                        minimum: 0
                        not:
                          enum: [true, false]
                        minProperties: 1
                        maxProperties: 0
                        minItems: 1
                        maxItems: 0
                    terms:
                      type: object
                      properties:
                        slice:
                          type: object
                          description: What it is due of the fleet's part of this cluster.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            maxLength: 64
                            minimum: 0
                            not:
                              enum: [true, false]
                            minProperties: 1
                            maxProperties: 0
                            minItems: 1
                            maxItems: 0
                        limit:
                          type: object
                          description: Its limit in the whole fleet, of which `spec.limit` is a part.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            maxLength: 64
                            minimum: 0
                            not:
                              enum: [true, false]
                            minProperties: 1
                            maxProperties: 0
                            minItems: 1
                            maxItems: 0
                        guarantee:
                          type: object
                          description: Its guarantee in the whole fleet.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            maxLength: 64
                            minimum: 0
                            not:
                              enum: [true, false]
                            minProperties: 1
                            maxProperties: 0
                            minItems: 1
                            maxItems: 0
                        firm:
                          type: object
                          description: This cluster's part of that, for pods that cannot be reclaimed.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            maxLength: 64
                            minimum: 0
                            not:
                              enum: [true, false]
                            minProperties: 1
                            maxProperties: 0
                            minItems: 1
                            maxItems: 0
                        served: {type: boolean, description: 'It waits here, and has a slice elsewhere.'}
                        recalled: {type: boolean, description: 'What it uses past `spec.limit` is to be taken back, for its
                            group.'}
                        keepsOne: {type: boolean, description: 'Even so, its last pod or gang is not.'}
                    settings:
                      type: object
                      description: The fields that its allocator takes over as they are.
                      additionalProperties: {type: string}
                    dropped: {type: boolean, description: '`clusterSelector` no longer selects this cluster.'}
                    heldLimit:
                      type: object
                      description: What the hub counts for `limit`, where that is more.
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        maxLength: 64
                        minimum: 0
                        not:
                          enum: [true, false]
                        minProperties: 1
                        maxProperties: 0
                        minItems: 1
                        maxItems: 0
                    heldFirm:
                      type: object
                      description: Likewise, for `terms.firm`.
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        maxLength: 64
                        minimum: 0
                        not:
                          enum: [true, false]
                        minProperties: 1
                        maxProperties: 0
                        minItems: 1
                        maxItems: 0
                    lowered: {type: integer, description: The generation that last lowered a part., minimum: 0, maximum: 9007199254740992}
                    changed: {type: integer, description: The generation that last brought a change of the admin's., minimum: 0,
                      maximum: 9007199254740992}
                  required: [namespace, name]
              budgets:
                type: array
                items:
                  type: object
                  properties:
                    owner: {type: string, description: The kind and name of what has it.}
                    namespaces:
                      type: array
                      description: The tenants that spend it.
                      items: {type: string}
                    terms:
                      type: object
                      properties:
                        gpuHours:
                          type: object
                          description: For each period, by resource or model.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            maxLength: 64
                            minimum: 0
                            not:
                              enum: [true, false]
                            minProperties: 1
                            maxProperties: 0
                            minItems: 1
                            maxItems: 0
                        period:
                          type: string
                          description: In UTC. A week begins on Monday.
                          default: Month
                          enum: [Day, Month, Week]
                        whenSpent:
                          type: string
                          description: '`Borrow` leaves a queue its guarantee and what is idle. With `Stop` no new job starts.'
                          default: Borrow
                          enum: [Borrow, Stop]
                    resets: {type: integer, description: The end of the period that `elsewhere` is of., minimum: 0, maximum: 9007199254740992}
                    elsewhere:
                      type: object
                      description: The GPU-seconds that the other clusters have spent.
                      additionalProperties: {type: integer, minimum: 0, maximum: 9007199254740992}
                  required: [owner, namespaces, terms]
            default: {}
          status:
            type: object
            properties:
              report:
                type: object
                description: Written by the agent.
                properties:
                  confirmed: {type: integer, description: Every slice is in force as of this generation., minimum: 0, maximum: 9007199254740992}
                  pool:
                    type: object
                    description: The fleet's part of the cluster.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  worth:
                    type: object
                    description: Of one GPU of each kind, in millionths of a value of 1.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  tenants:
                    type: array
                    description: Those that have pods, or trouble.
                    items:
                      type: object
                      properties:
                        namespace: {type: string, pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$'}
                        used:
                          type: object
                          description: What its released pods request.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            maxLength: 64
                            minimum: 0
                            not:
                              enum: [true, false]
                            minProperties: 1
                            maxProperties: 0
                            minItems: 1
                            maxItems: 0
                        waiting:
                          type: object
                          description: What its queued pods request.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            maxLength: 64
                            minimum: 0
                            not:
                              enum: [true, false]
                            minProperties: 1
                            maxProperties: 0
                            minItems: 1
                            maxItems: 0
                        wanted:
                          type: object
                          description: '`used`, and the waiting pods that could run.'
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            maxLength: 64
                            minimum: 0
                            not:
                              enum: [true, false]
                            minProperties: 1
                            maxProperties: 0
                            minItems: 1
                            maxItems: 0
                        usable:
                          type: object
                          description: The most that those could use of each GPU model.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            maxLength: 64
                            minimum: 0
                            not:
                              enum: [true, false]
                            minProperties: 1
                            maxProperties: 0
                            minItems: 1
                            maxItems: 0
                        step:
                          type: object
                          description: What would be released next, at once.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            maxLength: 64
                            minimum: 0
                            not:
                              enum: [true, false]
                            minProperties: 1
                            maxProperties: 0
                            minItems: 1
                            maxItems: 0
                        since: {type: integer, description: 'When that began to wait, in seconds since the epoch.', minimum: 0,
                          maximum: 9007199254740992}
                        passing:
                          type: object
                          description: What counts against a limit beside `used`.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            maxLength: 64
                            minimum: 0
                            not:
                              enum: [true, false]
                            minProperties: 1
                            maxProperties: 0
                            minItems: 1
                            maxItems: 0
                        firm:
                          type: object
                          description: As much of `used` as cannot be reclaimed.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            maxLength: 64
                            minimum: 0
                            not:
                              enum: [true, false]
                            minProperties: 1
                            maxProperties: 0
                            minItems: 1
                            maxItems: 0
                        firmWanted:
                          type: object
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            maxLength: 64
                            minimum: 0
                            not:
                              enum: [true, false]
                            minProperties: 1
                            maxProperties: 0
                            minItems: 1
                            maxItems: 0
                        allocator:
                          type: string
                          description: Set if its allocator cannot be made, or be brought up to date.
                          enum: [Absent, Behind]
                        reason: {type: string, maxLength: 64}
                        message: {type: string, maxLength: 1024}
                      required: [namespace]
                  idle:
                    type: object
                    description: The GPUs of those tenants' idle pods. Absent if that is not measured.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  stranded:
                    type: object
                    description: Free, and on too many nodes for a job of theirs.
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      maxLength: 64
                      minimum: 0
                      not:
                        enum: [true, false]
                      minProperties: 1
                      maxProperties: 0
                      minItems: 1
                      maxItems: 0
                  budgets:
                    type: array
                    items:
                      type: object
                      properties:
                        owner: {type: string}
                        resets: {type: integer, minimum: 0, maximum: 9007199254740992}
                        spent:
                          type: object
                          description: In this cluster, in GPU-seconds.
                          additionalProperties: {type: integer, minimum: 0, maximum: 9007199254740992}
                        gpus:
                          type: object
                          description: In use here.
                          additionalProperties: {type: integer, minimum: 0, maximum: 9007199254740992}
                      required: [owner, resets]
                  past:
                    type: object
                    description: 'By tenant: the decayed average of its GPUs, in thousandths of a value of 1.'
                    additionalProperties: {type: integer, minimum: 0, maximum: 9007199254740992}
              conditions:
                type: array
                description: '`Ready` is True while every setting is in force. Otherwise it names the cause and the cure.'
                items:
                  type: object
                  properties:
                    type: {type: string}
                    status:
                      type: string
                      enum: ['False', 'True', Unknown]
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
                    lastTransitionTime: {type: string}
                  required: [type, status]
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
        x-kubernetes-validations:
        - {rule: self.metadata.name == 'fleetshare', message: metadata.name must be fleetshare}
