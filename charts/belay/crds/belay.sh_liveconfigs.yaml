---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: liveconfigs.belay.sh
spec:
  group: belay.sh
  names:
    categories:
    - belay
    kind: LiveConfig
    listKind: LiveConfigList
    plural: liveconfigs
    shortNames:
    - lc
    singular: liveconfig
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.driver
      name: Driver
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.inSync
      name: Pods
      type: string
    - jsonPath: .status.conditions[?(@.type=="Drifted")].status
      name: Drifted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: LiveConfig changes the dynamic settings of a database on all
          of its Pods, or on none.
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
            description: Spec names the Pods and the settings that they should have.
            properties:
              allow:
                description: Allow names the keys that may change although the change
                  can split or stall the cluster, or cannot be undone.
                items:
                  maxLength: 253
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              credentials:
                description: Credentials names the Secret to log in with.
                properties:
                  passwordKey:
                    description: PasswordKey is the Secret's key for the password.
                      The default is password.
                    type: string
                  secretName:
                    description: SecretName is a Secret in this namespace with the
                      label belay.sh/liveconfig=true.
                    maxLength: 253
                    minLength: 1
                    type: string
                  usernameKey:
                    description: UsernameKey is the Secret's key for the user's name.
                      The default is username; Redis needs none.
                    type: string
                required:
                - secretName
                type: object
              driver:
                description: Driver is the kind of database. Use redis for Valkey
                  too.
                enum:
                - aerospike
                - redis
                type: string
                x-kubernetes-validations:
                - message: driver cannot be changed
                  rule: self == oldSelf
              dryRun:
                description: DryRun validates the settings on every Pod and reports
                  what would change. Nothing is applied, not even to a restarted Pod.
                type: boolean
              onDrift:
                default: Report
                description: 'OnDrift says what to do when someone changes a committed
                  value by hand: Report leaves it alone, Revert sets it again.'
                enum:
                - Report
                - Revert
                type: string
              port:
                anyOf:
                - type: integer
                - type: string
                description: Port is the name or number of the container port to dial.
                  The default is 3000 for aerospike and 6379 for redis.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: port must be a number from 1 to 65535, or the name of a
                    container port
                  rule: 'type(self) == int ? self >= 1 && self <= 65535 : size(self)
                    >= 1 && size(self) <= 15'
              selector:
                description: Selector picks the database's Pods in this namespace.
                  For Aerospike it must match every node of the cluster.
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
                x-kubernetes-validations:
                - message: 'an empty selector would match every Pod: give matchLabels
                    or matchExpressions'
                  rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions)
                    && size(self.matchExpressions) > 0)
              settings:
                additionalProperties:
                  description: SettingValue is a value as the database spells it.
                    A bare YAML number or boolean is read as its text.
                  x-kubernetes-preserve-unknown-fields: true
                description: |-
                  Settings maps keys to the values that every Pod should have. Each edit is one transaction.
                  Removing a key restores the value that it had before Belay set it.
                maxProperties: 64
                type: object
              suspend:
                description: Suspend stops all work on the Pods, including the retries
                  of a failed rollback. A running transaction finishes first.
                type: boolean
              timeouts:
                description: Timeouts bounds each request, the apply and the rollback.
                properties:
                  pod:
                    description: Pod is how long one Pod may take to answer one request.
                      The default is 5s.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 5s, above 0 and at most
                        5m
                      rule: duration(self) > duration('0s') && duration(self) <= duration('5m')
                  rollback:
                    description: Rollback is how long a rollback is tried before the
                      phase becomes ConfigDegraded. The default is 1m.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 1m, above 0 and at most
                        1h
                      rule: duration(self) > duration('0s') && duration(self) <= duration('1h')
                  settle:
                    description: Settle is how long to wait after a rollback before
                      reading it back, so that a late write shows. The default is
                      2s.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 2s, above 0 and at most
                        5m
                      rule: duration(self) > duration('0s') && duration(self) <= duration('5m')
                  transaction:
                    description: Transaction is how long the apply may take before
                      it is rolled back. The default is 2m.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 2m, above 0 and at most
                        1h
                      rule: duration(self) > duration('0s') && duration(self) <= duration('1h')
                type: object
              tls:
                description: TLS turns on TLS.
                properties:
                  secretName:
                    description: |-
                      SecretName is a Secret in this namespace with the label belay.sh/liveconfig=true. It holds ca.crt and,
                      for mutual TLS, tls.crt and tls.key. Without ca.crt, the system's roots are trusted.
                    maxLength: 253
                    type: string
                  serverName:
                    description: ServerName is the name in the servers' certificates
                      (Aerospike's tls-name). The default is each Pod's IP.
                    type: string
                type: object
            required:
            - driver
            - selector
            type: object
          status:
            description: Status reports what the Pods have, and is the journal of
              the open transaction.
            properties:
              abandonedKeys:
                description: |-
                  AbandonedKeys are the keys of an abandoned transaction. Their values stay as a person left them
                  until the next edit is committed, which sets them on every Pod.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              committed:
                additionalProperties:
                  type: string
                description: Committed holds the last committed settings, which restarted
                  and new Pods are brought to.
                type: object
              conditions:
                description: Conditions are Ready, Validated, Progressing, Degraded
                  and Drifted.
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
              edit:
                description: Edit is the outcome of the last edit that was tried.
                properties:
                  digest:
                    description: Digest identifies the spec that was tried.
                    type: string
                  generation:
                    description: Generation is the generation that was tried.
                    format: int64
                    type: integer
                  interrupted:
                    description: Interrupted is true if the edit failed only because
                      the operator stopped, so that it is tried again.
                    type: boolean
                  message:
                    description: Message says why it came no further.
                    type: string
                  phase:
                    description: Phase is how far the edit came.
                    type: string
                required:
                - digest
                - generation
                - phase
                type: object
              formatVersion:
                description: FormatVersion is the version of this status. An operator
                  leaves an object alone whose version is newer than it knows.
                format: int32
                type: integer
              inSync:
                description: InSync counts the selected Pods that have the committed
                  values, such as 4/5.
                type: string
              live:
                description: Live shows the committed settings on each Pod. Here old
                  is the value from before Belay first set the key.
                properties:
                  pods:
                    description: Pods lists the Pods.
                    items:
                      description: ConfigPod is one Pod of a table.
                      properties:
                        gone:
                          description: Gone is true if the Pod was deleted during
                            the transaction.
                          type: boolean
                        name:
                          description: Name is the Pod's name.
                          type: string
                        port:
                          description: Port is the port that is dialled.
                          format: int32
                          type: integer
                        problem:
                          description: Problem is what last went wrong on this Pod.
                          type: string
                        process:
                          description: Process is the id that the server gives itself.
                          type: string
                        restarted:
                          description: Restarted is true if the server restarted and
                            has not been brought to the committed values since.
                          type: boolean
                        started:
                          description: Started is when the server started, in Unix
                            seconds, if its id survives a restart.
                          format: int64
                          type: integer
                        uid:
                          description: UID tells the Pod from a later one of the same
                            name.
                          type: string
                      required:
                      - name
                      - uid
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  settings:
                    description: Settings has a row for each key and each group of
                      Pods that agree on it.
                    items:
                      description: ConfigRow is one key on the Pods that agree on
                        it.
                      properties:
                        key:
                          description: Key is the setting's name.
                          type: string
                        observed:
                          description: Observed is the value that was last read.
                          type: string
                        old:
                          description: Old is the value before the change.
                          type: string
                        order:
                          description: Order is the key's place among the Pod's writes.
                          format: int32
                          type: integer
                        podIndexes:
                          description: PodIndexes stands in for pods in a large table.
                            It holds positions in the table's list of Pods, such as
                            0-17,19.
                          type: string
                        pods:
                          description: Pods names the Pods of this row, unless there
                            are many.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        release:
                          description: Release is true if the key was removed from
                            the spec, so that wanted is its value from before Belay
                            set it.
                          type: boolean
                        state:
                          description: State is one of Unchanged, Pending, Writing,
                            Applied, Refused, Unknown, Mismatch, Restored and Drifted.
                          type: string
                        step:
                          description: Step is the index of the step that writes the
                            key.
                          format: int32
                          type: integer
                        wanted:
                          description: Wanted is the value that the key should have.
                          type: string
                      required:
                      - key
                      - observed
                      - old
                      - state
                      - wanted
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  the phase describes.
                format: int64
                type: integer
              phase:
                description: Phase is one of Validated, Rejected, Conflict, Waiting,
                  Suspended, Applying, Committed, RollingBack, RolledBack, ConfigDegraded
                  and Abandoned.
                type: string
              selector:
                description: Selector is the selector that was committed with them.
                type: string
              transaction:
                description: Transaction is the open transaction, or else the last
                  one.
                properties:
                  cause:
                    description: Cause says why it was rejected or rolled back.
                    type: string
                  deadline:
                    description: Deadline is when the apply, or the rollback, runs
                      out of time.
                    format: date-time
                    type: string
                  id:
                    description: ID counts this object's transactions. A dry run or
                      a rejected edit keeps the id of the one before.
                    format: int64
                    type: integer
                  intent:
                    additionalProperties:
                      type: string
                    description: Intent holds the settings that it commits.
                    type: object
                  interrupted:
                    description: Interrupted is true if it was rolled back because
                      the operator stopped.
                    type: boolean
                  phase:
                    description: Phase is how far the transaction has come.
                    type: string
                  pods:
                    description: Pods lists the Pods.
                    items:
                      description: ConfigPod is one Pod of a table.
                      properties:
                        gone:
                          description: Gone is true if the Pod was deleted during
                            the transaction.
                          type: boolean
                        name:
                          description: Name is the Pod's name.
                          type: string
                        port:
                          description: Port is the port that is dialled.
                          format: int32
                          type: integer
                        problem:
                          description: Problem is what last went wrong on this Pod.
                          type: string
                        process:
                          description: Process is the id that the server gives itself.
                          type: string
                        restarted:
                          description: Restarted is true if the server restarted and
                            has not been brought to the committed values since.
                          type: boolean
                        started:
                          description: Started is when the server started, in Unix
                            seconds, if its id survives a restart.
                          format: int64
                          type: integer
                        uid:
                          description: UID tells the Pod from a later one of the same
                            name.
                          type: string
                      required:
                      - name
                      - uid
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  repair:
                    description: Repair is true if the transaction brings a Pod back
                      to the committed values, and false if it applies an edit.
                    type: boolean
                  resumes:
                    description: Resumes counts how often an operator took the transaction
                      up from this journal.
                    format: int32
                    type: integer
                  selector:
                    description: Selector is the selector that it commits.
                    type: string
                  settings:
                    description: Settings has a row for each key and each group of
                      Pods that agree on it.
                    items:
                      description: ConfigRow is one key on the Pods that agree on
                        it.
                      properties:
                        key:
                          description: Key is the setting's name.
                          type: string
                        observed:
                          description: Observed is the value that was last read.
                          type: string
                        old:
                          description: Old is the value before the change.
                          type: string
                        order:
                          description: Order is the key's place among the Pod's writes.
                          format: int32
                          type: integer
                        podIndexes:
                          description: PodIndexes stands in for pods in a large table.
                            It holds positions in the table's list of Pods, such as
                            0-17,19.
                          type: string
                        pods:
                          description: Pods names the Pods of this row, unless there
                            are many.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        release:
                          description: Release is true if the key was removed from
                            the spec, so that wanted is its value from before Belay
                            set it.
                          type: boolean
                        state:
                          description: State is one of Unchanged, Pending, Writing,
                            Applied, Refused, Unknown, Mismatch, Restored and Drifted.
                          type: string
                        step:
                          description: Step is the index of the step that writes the
                            key.
                          format: int32
                          type: integer
                        wanted:
                          description: Wanted is the value that the key should have.
                          type: string
                      required:
                      - key
                      - observed
                      - old
                      - state
                      - wanted
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  stage:
                    description: Stage is the position within the step.
                    type: string
                  step:
                    description: Step is the index of the current step.
                    format: int32
                    type: integer
                  steps:
                    description: Steps are finished on every Pod, one after the other.
                    items:
                      description: ConfigStep is a group of writes that is finished
                        on every Pod before the next begins.
                      properties:
                        lockstep:
                          description: Lockstep is true if Pods must not be more than
                            this one step apart, on the way back too.
                          type: boolean
                        soak:
                          description: Soak is how long harm needs to show before
                            the cluster's health is checked.
                          type: string
                        together:
                          description: Together is true if the cluster cannot be healthy
                            until every Pod has the value, so that no Pod goes first.
                          type: boolean
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - id
                - phase
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
