# What every-value.yaml makes of the pod, without its ports and probes.
metadata:
  labels: {app.kubernetes.io/name: muster, team: platform}
  annotations: {example.com/scrape: "true"}
spec:
  serviceAccountName: muster
  priorityClassName: system-cluster-critical
  securityContext: {runAsNonRoot: true, runAsUser: 1000660000, seccompProfile: {type: RuntimeDefault}}
  imagePullSecrets: [{name: registry}]
  nodeSelector: {pool: system}
  tolerations: [{key: system, operator: Exists}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: nvidia.com/gpu.present, operator: DoesNotExist}]}]
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}]
  containers:
    - name: scheduler
      image: registry.example:5000/team/muster:1.10
      imagePullPolicy: Always
      args: [--config=/etc/muster/scheduler-config.yaml, --leader-elect-resource-namespace=muster-system, --v=1]
      env: [{name: GOMEMLIMIT, value: 900MiB}]
      resources: {requests: {cpu: 300m, memory: 320Mi}, limits: {cpu: 2, memory: 1Gi}}
      securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: config, mountPath: /etc/muster, readOnly: true}, {name: tls, mountPath: /etc/tls}]
  volumes: [{name: config, configMap: {name: muster-config}}, {name: tls, secret: {secretName: muster-tls}}]
