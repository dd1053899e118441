---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: clusterconcurrencylimits.muster.dev
spec:
  group: muster.dev
  names:
    categories:
    - muster
    kind: ClusterConcurrencyLimit
    listKind: ClusterConcurrencyLimitList
    plural: clusterconcurrencylimits
    shortNames:
    - cclimit
    singular: clusterconcurrencylimit
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.unit
      name: Unit
      type: string
    - jsonPath: .spec.max
      name: Max
      type: integer
    - jsonPath: .status.inUse
      name: In use
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .spec.groupBy
      name: Group by
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ClusterConcurrencyLimit is a ConcurrencyLimit with one count
          over many namespaces.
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
            description: spec is the limit.
            properties:
              groupBy:
                description: groupBy lists label keys. Each combination of their values
                  has its own count; a missing label counts as empty.
                items:
                  description: LabelKey is the key of a label.
                  maxLength: 317
                  type: string
                  x-kubernetes-validations:
                  - message: must be a label key, such as tekton.dev/pipeline
                    rule: '!format.qualifiedName().validate(self).hasValue()'
                maxItems: 8
                type: array
                x-kubernetes-list-type: set
              max:
                description: max is the most that may go at once in each group. 0
                  pauses all.
                format: int32
                type: integer
                x-kubernetes-validations:
                - message: max must not be negative
                  rule: self >= 0
              namespaceSelector:
                description: namespaceSelector picks the namespaces by their labels.
                  Absent or empty, it picks all.
                properties:
                  matchExpressions:
                    description: matchExpressions are requirements that must all hold.
                    items:
                      description: Requirement is one test of a label.
                      properties:
                        key:
                          description: key is the label's key.
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: must be a label key, such as tekton.dev/pipeline
                            rule: '!format.qualifiedName().validate(self).hasValue()'
                        operator:
                          description: operator is In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: values are for In and NotIn.
                          items:
                            description: LabelValue is the value of a label.
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: must be a label value
                              rule: '!format.labelValue().validate(self).hasValue()'
                          maxItems: 128
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      description: LabelValue is the value of a label.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be a label value
                        rule: '!format.labelValue().validate(self).hasValue()'
                    description: matchLabels are labels that must all be there.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: keys must be label keys
                      rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                type: object
              selector:
                description: selector picks the pods by their labels. Absent or empty,
                  it picks all.
                properties:
                  matchExpressions:
                    description: matchExpressions are requirements that must all hold.
                    items:
                      description: Requirement is one test of a label.
                      properties:
                        key:
                          description: key is the label's key.
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: must be a label key, such as tekton.dev/pipeline
                            rule: '!format.qualifiedName().validate(self).hasValue()'
                        operator:
                          description: operator is In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: values are for In and NotIn.
                          items:
                            description: LabelValue is the value of a label.
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: must be a label value
                              rule: '!format.labelValue().validate(self).hasValue()'
                          maxItems: 128
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      description: LabelValue is the value of a label.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be a label value
                        rule: '!format.labelValue().validate(self).hasValue()'
                    description: matchLabels are labels that must all be there.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: keys must be label keys
                      rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                type: object
              unit:
                default: Pods
                description: |-
                  unit is Pods, or Runs: a run takes one slot with its first selected pod, and keeps it until it ends.
                  Default Pods.
                enum:
                - Pods
                - Runs
                type: string
            required:
            - max
            type: object
          status:
            description: status is its use.
            properties:
              busiest:
                description: busiest lists the groups with the most in use and waiting.
                items:
                  description: KeyUse is the use of one group of a limit.
                  properties:
                    inUse:
                      description: inUse is the number of slots taken.
                      format: int32
                      type: integer
                    key:
                      description: key is the group's labels, as key=value separated
                        by commas; empty without groupBy.
                      type: string
                    waiting:
                      description: waiting is the number of pods or runs that wait.
                      format: int32
                      type: integer
                  required:
                  - inUse
                  - key
                  - waiting
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
              inUse:
                description: inUse is the number of slots taken, over all groups.
                format: int32
                type: integer
              observedGeneration:
                description: observedGeneration is the generation of the spec that
                  is in force.
                format: int64
                type: integer
              waiting:
                description: waiting is the number of selected pods or runs that wait
                  for a slot, of this limit or another.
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
