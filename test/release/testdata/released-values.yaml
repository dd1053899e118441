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
