---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: rotationpolicies.noderotation.io
spec:
  group: noderotation.io
  names:
    kind: RotationPolicy
    listKind: RotationPolicyList
    plural: rotationpolicies
    shortNames:
    - rotpol
    singular: rotationpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.ageThreshold
      name: Age-Threshold
      type: string
    - jsonPath: .status.matchedNodePools
      name: Matched
      type: integer
    - jsonPath: .status.rotatingNodePools
      name: Rotating
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Ready
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          RotationPolicy replaces the nodes of some NodePools inside maintenance
          windows, before Karpenter's expireAfter takes them.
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
            description: Spec says which nodes to rotate, when and how.
            properties:
              ageThreshold:
                default: auto
                description: |-
                  AgeThreshold is the age at which a node becomes due. With auto, a node
                  is due early enough to get minRotationChances windows before it expires.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be auto or a duration in h, m or s, such as 36h; write
                    7 days as 168h
                  rule: self == 'auto' || self.matches('^[+]?(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+$')
              exclusions:
                description: |-
                  Exclusions are days on which no rotation starts. Nodes become due
                  earlier to make up for the windows that they take away.
                items:
                  description: |-
                    Exclusion is a day or a range of days on which no Move starts, such as a
                    holiday or a change freeze.
                  properties:
                    end:
                      description: End is the last excluded day. It defaults to start.
                      format: date
                      maxLength: 10
                      type: string
                    name:
                      description: Name says what the exclusion is for. It appears
                        in the policy's status.
                      maxLength: 253
                      type: string
                    start:
                      description: Start is the first excluded day.
                      format: date
                      maxLength: 10
                      type: string
                    timezone:
                      description: |-
                        Timezone is the zone in which the days begin and end. It defaults to
                        that of the first maintenance window, or UTC if there is none.
                      maxLength: 64
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be an IANA time zone, such as Europe/Berlin
                          or UTC
                        rule: self != 'Local' && !self.contains(':') && timestamp('2000-01-01T00:00:00Z').getHours(self)
                          >= 0
                  required:
                  - start
                  type: object
                  x-kubernetes-validations:
                  - message: end must not be before start
                    rule: '!has(self.end) || self.end >= self.start'
                maxItems: 500
                type: array
                x-kubernetes-list-type: atomic
              maintenanceWindows:
                description: |-
                  MaintenanceWindows are the times at which a rotation may start. Their
                  union applies.
                items:
                  description: |-
                    MaintenanceWindow is a weekly period in which Moves may start. A Move that
                    has started runs to its end.
                  properties:
                    days:
                      description: Days are the days on which the window opens.
                      items:
                        description: Weekday is a day of the week.
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        type: string
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    end:
                      description: |-
                        End is when the window closes, from 00:00 to 24:00. An end before the
                        start lies on the next day.
                      maxLength: 5
                      pattern: ^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$
                      type: string
                    start:
                      description: Start is when the window opens, from 00:00 to 23:59.
                      maxLength: 5
                      pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    timezone:
                      description: Timezone is the zone whose wall clock the days
                        and times follow.
                      maxLength: 64
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be an IANA time zone, such as Europe/Berlin
                          or UTC
                        rule: self != 'Local' && !self.contains(':') && timestamp('2000-01-01T00:00:00Z').getHours(self)
                          >= 0
                  required:
                  - days
                  - end
                  - start
                  - timezone
                  type: object
                  x-kubernetes-validations:
                  - message: start and end must differ; write a whole day as 00:00
                      to 24:00
                    rule: self.start != self.end
                maxItems: 200
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              minRotationChances:
                default: 2
                description: |-
                  MinRotationChances is how many windows a node should get between
                  becoming due and expiring.
                format: int32
                minimum: 1
                type: integer
              nodePoolSelector:
                description: |-
                  NodePoolSelector picks NodePools by their labels. Where several policies
                  match a pool, the one with the most terms wins; a tie stops its rotation.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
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
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              prePull:
                description: PrePull is reserved.
                properties:
                  enabled:
                    default: false
                    description: Enabled switches the feature on.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: 'prePull is reserved: enabled must stay false'
                  rule: '!has(self.enabled) || !self.enabled'
              rotateDrifted:
                description: |-
                  RotateDrifted also makes a node due once Karpenter marks it Drifted. Set
                  the pool's Drifted budget to zero, so that drift waits for a window.
                type: boolean
              surge:
                default: {}
                description: Surge says how a node is replaced.
                properties:
                  cooldownAfter:
                    default: 10m
                    description: CooldownAfter is how long the pool waits after a
                      rotation succeeds.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in h, m or s, such as 15m or 1h30m;
                        write 7 days as 168h
                      rule: self.matches('^[+]?(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                  drainEstimate:
                    description: |-
                      DrainEstimate is how long a hand-over usually takes, for forecasts,
                      warnings and the forceful fallback. It defaults to 10m, and is capped at
                      terminationGracePeriod.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in h, m or s, such as 15m or 1h30m;
                        write 7 days as 168h
                      rule: self.matches('^[+]?(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                  drainTimeout:
                    default: 1h
                    description: |-
                      DrainTimeout is how long a hand-over may make no progress before the old
                      node goes back into service.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in h, m or s, such as 15m or 1h30m;
                        write 7 days as 168h
                      rule: self.matches('^[+]?(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                  failurePause:
                    description: |-
                      FailurePause is how long the pool waits after a rotation fails. It
                      defaults to 10m or cooldownAfter, whichever is longer.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in h, m or s, such as 15m or 1h30m;
                        write 7 days as 168h
                      rule: self.matches('^[+]?(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                  forcefulFallback:
                    description: |-
                      ForcefulFallback retires a node without holding room for its Pods when
                      too little time is left before it expires. It acts only inside a window,
                      and PodDisruptionBudgets still apply.
                    properties:
                      enabled:
                        default: false
                        description: Enabled switches the feature on.
                        type: boolean
                    type: object
                  matchNodeRequirements:
                    description: |-
                      MatchNodeRequirements says what a launched node must share with the node
                      that it replaces.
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
                  maxUnavailable:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 1
                    description: |-
                      MaxUnavailable is how many nodes of one pool may rotate at once: a
                      number, or a percentage of the pool's nodes, rounded up.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number of at least 1, or a percentage from
                        1% to 100%
                      rule: 'type(self) == int ? self >= 1 : size(self) <= 4 && self.matches(''^(100|[1-9][0-9]?)%$'')'
                  pods:
                    description: |-
                      Pods starts a Deployment's new Pod before its old one goes, when all of
                      its ready replicas are on leaving nodes. One-replica apps then stay up.
                    type: boolean
                  provisioningEstimate:
                    description: |-
                      ProvisioningEstimate is how long a launch usually takes, for forecasts
                      and warnings. It defaults to 5m, and is capped at readyTimeout.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in h, m or s, such as 15m or 1h30m;
                        write 7 days as 168h
                      rule: self.matches('^[+]?(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                  readyTimeout:
                    default: 15m
                    description: ReadyTimeout is how long to wait for room before
                      undoing the rotation.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in h, m or s, such as 15m or 1h30m;
                        write 7 days as 168h
                      rule: self.matches('^[+]?(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                  retryBackoff:
                    default: 30m
                    description: |-
                      RetryBackoff is how long a node waits after its rotation fails. It
                      doubles with each further failure, up to eight times this value.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in h, m or s, such as 15m or 1h30m;
                        write 7 days as 168h
                      rule: self.matches('^[+]?(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                type: object
            required:
            - maintenanceWindows
            - nodePoolSelector
            type: object
          status:
            description: Status says what each pool is doing, and why.
            properties:
              conditions:
                description: Conditions holds Ready, with the reason Accepted, Invalid
                  or Conflict.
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
              matchedNodePools:
                description: MatchedNodePools is how many pools this policy governs.
                format: int32
                type: integer
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              pools:
                description: Pools describes each pool that this policy governs or
                  ties for.
                items:
                  description: PoolStatus says what rotation is doing in one NodePool.
                  properties:
                    ageThreshold:
                      description: AgeThreshold is the age at which the pool's new
                        nodes become due.
                      type: string
                    due:
                      description: Due is how many of them are waiting to be rotated.
                      format: int32
                      type: integer
                    moves:
                      description: Moves names the rotations under way.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      description: Name is the NodePool's name.
                      type: string
                    nextWindow:
                      description: NextWindow is when a window next opens, if none
                        is open now.
                      format: date-time
                      type: string
                    nodes:
                      description: Nodes is how many nodes the pool has.
                      format: int32
                      type: integer
                    passedOver:
                      description: |-
                        PassedOver lists due nodes that cannot be rotated now, the most urgent
                        first. It holds at most 20.
                      items:
                        description: PassedOver is a due node that cannot be rotated
                          now.
                        properties:
                          expires:
                            description: Expires is when Karpenter will take the node.
                            format: date-time
                            type: string
                          node:
                            description: Node is the node's name.
                            type: string
                          reasons:
                            description: Reasons says what stands in the way.
                            items:
                              description: Reason is one cause, for programs and for
                                people.
                              properties:
                                message:
                                  description: Message gives the details.
                                  type: string
                                reason:
                                  description: Reason is a fixed CamelCase word, such
                                    as OutOfWindow.
                                  type: string
                              required:
                              - message
                              - reason
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - node
                        - reasons
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    waiting:
                      description: Waiting gives every reason why no further rotation
                        starts now.
                      items:
                        description: Reason is one cause, for programs and for people.
                        properties:
                          message:
                            description: Message gives the details.
                            type: string
                          reason:
                            description: Reason is a fixed CamelCase word, such as
                              OutOfWindow.
                            type: string
                        required:
                        - message
                        - reason
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    warnings:
                      description: Warnings are settings that put the pool's nodes
                        at risk of expiring.
                      items:
                        description: Reason is one cause, for programs and for people.
                        properties:
                          message:
                            description: Message gives the details.
                            type: string
                          reason:
                            description: Reason is a fixed CamelCase word, such as
                              OutOfWindow.
                            type: string
                        required:
                        - message
                        - reason
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    windowOpen:
                      description: WindowOpen says whether a window is open now.
                      type: boolean
                  required:
                  - due
                  - name
                  - nodes
                  - windowOpen
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              rotatingNodePools:
                description: RotatingNodePools is how many of them have a rotation
                  under way.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
