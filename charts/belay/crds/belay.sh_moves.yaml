---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: moves.belay.sh
spec:
  group: belay.sh
  names:
    categories:
    - belay
    kind: Move
    listKind: MoveList
    plural: moves
    singular: move
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.reason
      name: Reason
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.progress
      name: Pods
      type: string
    - jsonPath: .status.cause
      name: Cause
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.retire
      name: Retire
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Move replaces nodes make-before-break: it holds room for their Pods, hands the Pods over, then retires the nodes.
          Deleting a Move in flight undoes it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: MoveSpec says which nodes go, and where their Pods may go.
            properties:
              approval:
                description: Approval set to Required keeps the Move Proposed until
                  it is set to Granted.
                enum:
                - Required
                - Granted
                type: string
              avoid:
                description: Avoid names Nodes whose spare room must not be used,
                  such as those that are due themselves.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              cancel:
                description: Cancel undoes the Move, like deleting it, but keeps it
                  in the history. The text says why.
                maxLength: 1024
                type: string
              cost:
                description: Cost is what the plan expects the Move to change.
                properties:
                  launched:
                    description: Launched is the cost of the nodes that come.
                    pattern: ^[0-9]+(\.[0-9]+)?$
                    type: string
                  retired:
                    description: Retired is the cost of the nodes that go.
                    pattern: ^[0-9]+(\.[0-9]+)?$
                    type: string
                required:
                - launched
                - retired
                type: object
              launch:
                description: Launch lists the planned nodes. Without a plan, Belay
                  uses spare room first and then launches like for like.
                items:
                  description: Launch is one planned node.
                  properties:
                    alternatives:
                      description: |-
                        Alternatives are further types to offer Karpenter, for a pool whose minValues forbid asking for one alone.
                        If it launches one of them, the Move rolls back.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    capacityType:
                      description: CapacityType, if set, is the only capacity type
                        that the node may have.
                      type: string
                    instanceType:
                      description: InstanceType, if set, is the type to launch.
                      type: string
                    name:
                      description: Name stands for the node in pods[].to.
                      maxLength: 253
                      minLength: 1
                      type: string
                    nodePool:
                      description: NodePool launches the node.
                      type: string
                    zone:
                      description: Zone, if set, is the only zone that the node may
                        be in.
                      type: string
                  required:
                  - name
                  - nodePool
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              mode:
                default: Complete
                description: |-
                  Mode says what to do about Pods that cannot be handed over: Complete starts nothing, Partial hands over the
                  others and keeps the node, Forceful holds no room at all and lets Karpenter drain the node.
                enum:
                - Complete
                - Partial
                - Forceful
                type: string
                x-kubernetes-validations:
                - message: mode cannot be changed; create another Move
                  rule: self == oldSelf
              pods:
                description: Pods says where each Pod is planned to go, in the order
                  of the hand-over.
                items:
                  description: Placement sends one Pod to one node.
                  properties:
                    pod:
                      description: Pod is namespace/name.
                      type: string
                    to:
                      description: To is a Node's name or a launch's name.
                      type: string
                  required:
                  - pod
                  - to
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              policy:
                description: Policy names the policy that created the Move.
                type: string
              preferredPool:
                description: PreferredPool is tried first for the new node. If it
                  has no capacity, the old node's own pool is used.
                type: string
              reason:
                default: Manual
                description: |-
                  Reason says why the nodes are retired. Consolidation and Return obey the pools' Underutilized budgets,
                  and launch only the nodes under launch.
                enum:
                - Expiry
                - Drift
                - Consolidation
                - Return
                - Manual
                type: string
                x-kubernetes-validations:
                - message: reason cannot be changed; create another Move
                  rule: self == oldSelf
              retire:
                description: Retire names the Nodes to retire.
                items:
                  maxLength: 253
                  type: string
                maxItems: 100
                minItems: 1
                type: array
                x-kubernetes-list-type: set
                x-kubernetes-validations:
                - message: retire cannot be changed; create another Move
                  rule: self == oldSelf
              surge:
                description: Surge tunes how room is held and Pods are handed over.
                properties:
                  drainTimeout:
                    description: |-
                      DrainTimeout is how long the hand-over may make no progress before the old nodes go back into service.
                      The default is 1h.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 1h
                      rule: duration(self) > duration('0s')
                  matchNodeRequirements:
                    description: MatchNodeRequirements lists the labels that the new
                      room shares with the old node. It has no effect on a plan.
                    properties:
                      preferred:
                        description: Preferred are label keys that match where they
                          can.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      required:
                        description: |-
                          Required are label keys that must match. When empty, they are
                          topology.kubernetes.io/zone, kubernetes.io/arch and
                          karpenter.sh/capacity-type.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  pods:
                    description: Pods starts the new Pod before the old one goes,
                      for Deployments whose ready replicas are all on leaving nodes.
                    type: boolean
                  readyTimeout:
                    description: ReadyTimeout is how long room may take to be ready
                      before everything is undone. The default is 15m.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 15m
                      rule: duration(self) > duration('0s')
                type: object
            required:
            - retire
            type: object
          status:
            description: MoveStatus is the Move's journal. Each step is written here
              before it is taken.
            properties:
              arrivals:
                description: Arrivals counts the Pods that were bound to an old node
                  during the hand-over, in spite of its cordon.
                format: int32
                type: integer
              cause:
                description: Cause says why the Move did not succeed.
                type: string
              conditions:
                description: Conditions are Finished and Succeeded, for kubectl wait.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              finishedAt:
                description: FinishedAt is when the Move ended.
                format: date-time
                type: string
              handedOver:
                description: HandedOver is the most Pods that have been done at one
                  time.
                format: int32
                type: integer
              held:
                description: Held is true while a brake or a freeze holds the Move.
                  The drain time-out does not run meanwhile.
                type: boolean
              launches:
                description: Launches are the nodes that the Move has asked Karpenter
                  for.
                items:
                  description: LaunchStatus is a node that the Move has asked for.
                  properties:
                    existing:
                      description: Existing names the NodeClaims that a static pool
                        had before its replicas were raised.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      description: Name stands for the node in pods[].to until it
                        exists.
                      type: string
                    node:
                      description: Node is the Node that answered.
                      type: string
                    nodeClaim:
                      description: NodeClaim is that Node's NodeClaim.
                      type: string
                    nodePool:
                      description: NodePool launches the node.
                      type: string
                    preferred:
                      description: Preferred is what the node's labels should satisfy.
                      items:
                        description: |-
                          A node selector requirement is a selector that contains values, a key, and an operator
                          that relates the key and values.
                        properties:
                          key:
                            description: The label key that the selector applies to.
                            type: string
                          operator:
                            description: |-
                              Represents a key's relationship to a set of values.
                              Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                            type: string
                          values:
                            description: |-
                              An array of string values. If the operator is In or NotIn,
                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                              the values array must be empty. If the operator is Gt or Lt, the values
                              array must have a single element, which will be interpreted as an integer.
                              This array is replaced during a strategic merge patch.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    raised:
                      description: Raised is true once the raised replicas have been
                        seen.
                      type: boolean
                    requests:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      description: Requests is what the node must hold, DaemonSets
                        aside.
                      type: object
                    required:
                      description: Required is what the node's labels must satisfy.
                      items:
                        description: |-
                          A node selector requirement is a selector that contains values, a key, and an operator
                          that relates the key and values.
                        properties:
                          key:
                            description: The label key that the selector applies to.
                            type: string
                          operator:
                            description: |-
                              Represents a key's relationship to a set of values.
                              Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                            type: string
                          values:
                            description: |-
                              An array of string values. If the operator is In or NotIn,
                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                              the values array must be empty. If the operator is Gt or Lt, the values
                              array must have a single element, which will be interpreted as an integer.
                              This array is replaced during a strategic merge patch.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    slots:
                      description: Slots is how many Pods the node must hold, DaemonSets
                        aside.
                      format: int32
                      type: integer
                    static:
                      description: Static is true if the node comes from raising the
                        pool's replicas.
                      type: boolean
                  required:
                  - name
                  - nodePool
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              message:
                description: Message says what the Move waits for, or how it ended.
                type: string
              nodes:
                description: Nodes are the nodes to retire, as the Move found them.
                items:
                  description: RetiredNode identifies an old node even after it is
                    gone.
                  properties:
                    name:
                      description: Name is the Node's name.
                      type: string
                    nodeClaim:
                      description: NodeClaim is the name of its NodeClaim.
                      type: string
                    nodePool:
                      description: NodePool is the name of its pool.
                      type: string
                  required:
                  - name
                  - nodeClaim
                  - nodePool
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              phase:
                description: Phase is Proposed, Pending, Reserving, HandingOver, Retiring
                  or RollingBack, then Succeeded, RolledBack or Expired.
                type: string
              pods:
                description: Pods is the hand-over, in order.
                items:
                  description: HandOver is the journal of one Pod.
                  properties:
                    detach:
                      description: Detach is true if the successor starts before this
                        Pod is evicted.
                      type: boolean
                    pod:
                      description: Pod is namespace/name.
                      type: string
                    releasedAt:
                      description: ReleasedAt is when the eviction was last tried.
                      format: date-time
                      type: string
                    since:
                      description: Since is the earliest creation time that a successor
                        can have.
                      format: date-time
                      type: string
                    state:
                      description: State is Waiting, Released, Leaving, Starting or
                        Done; or Finishing or Staying for a Pod that is not evicted.
                      type: string
                    successor:
                      description: Successor is the name of the Pod that takes over.
                      type: string
                    to:
                      description: To is the Node, or the launch, where its room is
                        held.
                      type: string
                    uid:
                      description: UID tells the Pod from a later one of the same
                        name.
                      type: string
                    wasReady:
                      description: WasReady is true if the successor has to become
                        Ready.
                      type: boolean
                    workload:
                      description: Workload is Kind/name of what makes the successor.
                      type: string
                  required:
                  - pod
                  - state
                  - uid
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              preferredPoolFailed:
                description: PreferredPoolFailed is true once the preferred pool has
                  been given up.
                type: boolean
              progress:
                description: Progress is Pods handed over / Pods in all, for display.
                type: string
              progressAt:
                description: ProgressAt is when the Move last got further. The drain
                  time-out counts from here.
                format: date-time
                type: string
              rejected:
                description: Rejected names nodes whose room turned out to be unusable.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              roomReadyAt:
                description: RoomReadyAt is when all the room was first held.
                format: date-time
                type: string
              roomWantedAt:
                description: RoomWantedAt is set while room is missing. The ready
                  time-out counts from here.
                format: date-time
                type: string
              startedAt:
                description: StartedAt is when the Move began to reserve.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
