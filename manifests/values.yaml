image:
  # Where you pushed the image that `make image` writes.
  repository: muster-scheduler
  # Defaults to the chart's appVersion.
  tag: ""
  pullSecrets: []

replicas: 2

# Plugin arguments, laid over those in scheduler-config.yaml.
coscheduling: {}
concurrencyLimit: {}
packing:
  # False spreads pods over the nodes, as kube-scheduler does.
  enabled: true

# Lets the scheduler patch every PipelineRun and Workflow, which it needs to cancel them. Without it, each
# concurrency-policy acts as Queue.
cancelRuns: false

# Further kube-scheduler flags.
extraArgs: []

# False leaves the ConfigMap muster-config to you.
createConfig: true

resources:
  requests: {cpu: 200m, memory: 256Mi}
priorityClassName: ""
nodeSelector: {}
tolerations: []

monitoring:
  # A ServiceMonitor, alert rules and a Grafana dashboard. Needs the Prometheus operator's CRDs.
  enabled: false
  # Labels by which your Prometheus selects them.
  labels: {}
