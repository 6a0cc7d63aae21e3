---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: consolidationpolicies.belay.sh
spec:
  group: belay.sh
  names:
    categories:
    - belay
    kind: ConsolidationPolicy
    listKind: ConsolidationPolicyList
    plural: consolidationpolicies
    shortNames:
    - conpol
    singular: consolidationpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="PricesCurrent")].reason
      name: Prices
      type: string
    - jsonPath: .status.savingAvailable
      name: Available
      type: string
    - jsonPath: .status.savingRealised
      name: Realised
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ConsolidationPolicy finds the savings that Karpenter's consolidation misses in some NodePools, and reports them or
          carries them out as Moves. It can also return Pods from fallback pools to preferred ones.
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
            description: Spec says which pools to consolidate, when, and how calmly.
            properties:
              cooldown:
                default: 10m
                description: Cooldown is how long a pool rests after a Move in it
                  has ended.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration in h, m or s, such as 15m or 1h30m;
                    write 7 days as 168h
                  rule: self.matches('^[+]?(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
              exclusions:
                description: Exclusions are days on which no Move starts.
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
                description: MaintenanceWindows are the times at which a Move may
                  start. Their union applies. With none, any time will do.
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
                type: array
                x-kubernetes-list-type: atomic
              maxPodsPerHour:
                default: 100
                description: MaxPodsPerHour caps the Pods that this policy moves in
                  any hour, in all its pools together.
                format: int32
                minimum: 1
                type: integer
              minNodeAge:
                default: 1h
                description: MinNodeAge is how old a node must be before a Move retires
                  it.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration in h, m or s, such as 15m or 1h30m;
                    write 7 days as 168h
                  rule: self.matches('^[+]?(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
              minSaving:
                anyOf:
                - type: integer
                - type: string
                default: 5%
                description: MinSaving is the least that a Move must save, in percent
                  of the cost of the nodes that it retires.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a percentage from 0% to 100%, such as 5%
                  rule: 'type(self) == int ? self >= 0 && self <= 100 : size(self)
                    <= 8 && self.matches(''^(100|[0-9]{1,2}([.][0-9]+)?)%$'')'
              mode:
                default: Report
                description: |-
                  Mode is Report (savings in the status and the metrics, no Moves), Approve (Moves wait for `belay approve`)
                  or Auto.
                enum:
                - Report
                - Approve
                - Auto
                type: string
              nodePoolSelector:
                description: |-
                  NodePoolSelector picks NodePools by their labels; {} picks all. Where several policies match a pool, the one
                  with the most terms wins; a tie stops the pool.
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
              retryBackoff:
                default: 30m
                description: |-
                  RetryBackoff is how long the nodes of a Move that was rolled back are left alone. It doubles with each further
                  failure, up to eight times this value.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration in h, m or s, such as 15m or 1h30m;
                    write 7 days as 168h
                  rule: self.matches('^[+]?(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
              returnToPreferred:
                description: ReturnToPreferred moves Pods from a fallback pool back
                  to a pool of higher weight, even if that costs more.
                properties:
                  enabled:
                    description: Enabled switches Returns on. Rotating a fallback
                      node then tries the preferred pool first, in every mode.
                    type: boolean
                  maxExtraCost:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 50%
                    description: MaxExtraCost is how much more the new nodes may cost,
                      in percent of the cost of the nodes that are retired.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a percentage, such as 50%
                      rule: 'type(self) == int ? self >= 0 : size(self) <= 10 && self.matches(''^[0-9]+([.][0-9]+)?%$'')'
                type: object
              surge:
                description: Surge tunes how room is held and Pods are handed over.
                properties:
                  drainTimeout:
                    description: |-
                      DrainTimeout is how long a hand-over may make no progress before the old nodes go back into service.
                      The default is 1h.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in h, m or s, such as 15m or 1h30m;
                        write 7 days as 168h
                      rule: self.matches('^[+]?(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                  pods:
                    description: Pods starts a Deployment's new Pod before its old
                      one goes, when all of its ready replicas are on leaving nodes.
                    type: boolean
                  readyTimeout:
                    description: ReadyTimeout is how long to wait for room before
                      undoing the Move. The default is 15m.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in h, m or s, such as 15m or 1h30m;
                        write 7 days as 168h
                      rule: self.matches('^[+]?(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')
                type: object
            required:
            - nodePoolSelector
            type: object
          status:
            description: Status says what each pool could save, and what it waits
              for.
            properties:
              conditions:
                description: Conditions are Ready and PricesCurrent.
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
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              pools:
                description: Pools has an entry for each pool that the policy governs
                  or ties for.
                items:
                  description: ConsolidationPoolStatus is the state of one pool.
                  properties:
                    fallback:
                      description: Fallback says what becomes of those nodes.
                      type: string
                    fallbackNodes:
                      description: FallbackNodes counts the nodes whose Pods a pool
                        of higher weight could host.
                      format: int32
                      type: integer
                    message:
                      description: Message gives the reason for the state.
                      type: string
                    name:
                      description: Name is the NodePool's name.
                      type: string
                    realisedAt:
                      description: RealisedAt is when the last Move in savingRealised
                        ended.
                      format: date-time
                      type: string
                    savingAvailable:
                      description: SavingAvailable is this pool's share of what the
                        current plan would save per hour.
                      type: string
                    savingRealised:
                      description: SavingRealised is the sum of what this policy's
                        Moves have taken off the pool's hourly cost.
                      type: string
                    state:
                      description: State is Planning, Settled, Reporting, Waiting,
                        Proposed, Moving or Stopped.
                      type: string
                    stop:
                      description: Stop is the last time that the pool was stopped
                        because of what its Moves led to.
                      properties:
                        generation:
                          description: Generation is the policy's generation at that
                            time.
                          format: int64
                          type: integer
                        message:
                          description: Message says what was noticed.
                          type: string
                        reason:
                          description: Reason is Loop or SuccessorsNotReady.
                          type: string
                        since:
                          description: Since is when the pool stopped.
                          format: date-time
                          type: string
                      required:
                      - generation
                      - message
                      - reason
                      - since
                      type: object
                  required:
                  - name
                  - state
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              savingAvailable:
                description: SavingAvailable is what the current plan would save per
                  hour.
                type: string
              savingRealised:
                description: SavingRealised is the sum of what this policy's Moves
                  have taken off the hourly cost.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
