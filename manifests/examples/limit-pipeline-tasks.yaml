# At most 5 tasks of each Tekton Pipeline at once, over all its runs in this namespace.
apiVersion: muster.dev/v1alpha1
kind: ConcurrencyLimit
metadata:
  name: pipeline-tasks
spec:
  selector:
    matchExpressions:
      - {key: tekton.dev/pipeline, operator: Exists}
  groupBy: [tekton.dev/pipeline]
  unit: Pods
  max: 5
