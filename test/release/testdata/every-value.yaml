image:
  repository: registry.example:5000/team/muster
  tag: "1.10"
  pullPolicy: Always
  pullSecrets: [{name: registry}]
replicas: 3
coscheduling:
  podsReady:
    timeout: off
    recoveryTimeout: 0
concurrencyLimit: {criticalPathHoldSeconds: 0}
packing: {enabled: true, ignoredResources: [example.com/fuse]}
config:
  percentageOfNodesToScore: 50
  leaderElection: {leaseDuration: 2m, renewDeadline: 1m}
  profiles:
    - schedulerName: muster
      plugins:
        multiPoint:
          enabled: [{name: Coscheduling}]
      pluginConfig:
        - {name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}
        - {name: Coscheduling, args: {reserveAfterSeconds: 600}}
createConfig: true
cancelRuns: true
extraArgs: [--v=1]
extraEnv: [{name: GOMEMLIMIT, value: 900MiB}]
extraVolumes: [{name: tls, secret: {secretName: muster-tls}}]
extraVolumeMounts: [{name: tls, mountPath: /etc/tls}]
resources: {limits: {cpu: 2, memory: 1Gi}}
priorityClassName: system-cluster-critical
podLabels: {team: platform}
podAnnotations: {example.com/scrape: "true"}
podSecurityContext: {runAsUser: 1000660000}
securityContext: {readOnlyRootFilesystem: false}
nodeSelector: {pool: system}
tolerations: [{key: system, operator: Exists}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: nvidia.com/gpu.present, operator: DoesNotExist}]}]
topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}]
monitoring: {enabled: false, labels: {release: prometheus}}
