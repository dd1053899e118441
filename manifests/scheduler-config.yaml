apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceName: muster
  resourceNamespace: muster-system
clientConnection:
  qps: 500
  burst: 1000
profiles:
  - schedulerName: muster
    plugins:
      multiPoint:
        enabled:
          - name: CapacityScheduling
          - name: ConcurrencyLimit
          - name: Coscheduling
    # Arguments given in one profile hold for all.
    pluginConfig:
      - name: Coscheduling
        args:
          permitWaitingTimeSeconds: 60
  # KubeRay hard-codes this name.
  - schedulerName: scheduler-plugins-scheduler
    plugins:
      multiPoint:
        enabled:
          - name: CapacityScheduling
          - name: ConcurrencyLimit
          - name: Coscheduling
