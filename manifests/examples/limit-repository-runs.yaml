# One run at a time for each Pipelines-as-Code repository.
apiVersion: muster.dev/v1alpha1
kind: ConcurrencyLimit
metadata:
  name: repository-runs
spec:
  selector:
    matchExpressions:
      - {key: pipelinesascode.tekton.dev/repository, operator: Exists}
  groupBy: [pipelinesascode.tekton.dev/repository]
  unit: Runs
  max: 1
