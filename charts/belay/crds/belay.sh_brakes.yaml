---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: brakes.belay.sh
spec:
  group: belay.sh
  names:
    categories:
    - belay
    kind: Brake
    listKind: BrakeList
    plural: brakes
    singular: brake
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Brake stops every further eviction by Belay for as long as it
          exists. `belay pause` creates one.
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
            description: BrakeSpec says why the brake is on.
            properties:
              reason:
                description: Reason is shown wherever the brake holds something up.
                maxLength: 256
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
