# Generated from the Helm chart by make generate.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster-dashboard
  namespace: muster-system
  labels: {grafana_dashboard: "1"}
data:
  muster.json: "{\"panels\":[{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"short\"}},\"gridPos\":{\"h\":8,\"w\":12,\"x\":0,\"y\":0},\"id\":1,\"targets\":[{\"expr\":\"sum by (reason) (muster_waiting_gangs)\",\"legendFormat\":\"{{reason}}\",\"refId\":\"A\"}],\"title\":\"Waiting gangs\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"short\"}},\"gridPos\":{\"h\":8,\"w\":12,\"x\":12,\"y\":0},\"id\":2,\"targets\":[{\"expr\":\"sum by (reason) (muster_waiting_pods)\",\"legendFormat\":\"{{reason}}\",\"refId\":\"A\"}],\"title\":\"Waiting pods\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"s\"}},\"gridPos\":{\"h\":8,\"w\":12,\"x\":0,\"y\":8},\"id\":3,\"targets\":[{\"expr\":\"histogram_quantile(0.95, sum by (le, kind) (rate(muster_pod_wait_seconds_bucket[$__rate_interval])))\",\"legendFormat\":\"{{kind}}\",\"refId\":\"A\"}],\"title\":\"Time from creation to binding, 95th percentile\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"ops\"}},\"gridPos\":{\"h\":8,\"w\":12,\"x\":12,\"y\":8},\"id\":4,\"targets\":[{\"expr\":\"sum by (result) (rate(muster_gang_attempts_total[$__rate_interval]))\",\"legendFormat\":\"{{result}}\",\"refId\":\"A\"}],\"title\":\"Gang attempts\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"short\"}},\"gridPos\":{\"h\":8,\"w\":12,\"x\":0,\"y\":16},\"id\":5,\"targets\":[{\"expr\":\"sum by (kind, namespace, limit) (muster_limit_slots_in_use)\",\"legendFormat\":\"{{namespace}} {{kind}} {{limit}}\",\"refId\":\"A\"}],\"title\":\"Slots in use\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"short\"}},\"gridPos\":{\"h\":8,\"w\":12,\"x\":12,\"y\":16},\"id\":6,\"targets\":[{\"expr\":\"sum by (kind, namespace, limit) (muster_limit_waiting)\",\"legendFormat\":\"{{namespace}} {{kind}} {{limit}}\",\"refId\":\"A\"}],\"title\":\"Waiting for a slot\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"short\"}},\"gridPos\":{\"h\":8,\"w\":12,\"x\":0,\"y\":24},\"id\":7,\"targets\":[{\"expr\":\"sum by (reason) (increase(muster_gang_evictions_total[1h]))\",\"legendFormat\":\"{{reason}}\",\"refId\":\"A\"}],\"title\":\"Gangs evicted per hour\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"short\"}},\"gridPos\":{\"h\":8,\"w\":12,\"x\":12,\"y\":24},\"id\":8,\"targets\":[{\"expr\":\"sum(increase(muster_preempted_pods_total[1h]))\",\"legendFormat\":\"pods\",\"refId\":\"A\"}],\"title\":\"Pods preempted per hour\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"short\"}},\"gridPos\":{\"h\":8,\"w\":12,\"x\":0,\"y\":32},\"id\":9,\"targets\":[{\"expr\":\"sum by (namespace) (max by (namespace, resource) (muster_usage_last_day_unit_hours{unit=\\\"GPU-hours\\\"})) or sum by (namespace) (increase(muster_usage_unit_hours_total{unit=\\\"GPU-hours\\\"}[1d]))\",\"legendFormat\":\"{{namespace}}\",\"refId\":\"A\"}],\"title\":\"GPU-hours per day (requested, not measured)\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"short\"}},\"gridPos\":{\"h\":8,\"w\":12,\"x\":12,\"y\":32},\"id\":10,\"targets\":[{\"expr\":\"sum by (namespace) (max by (namespace, resource) (muster_usage_last_day_cost)) or sum by (namespace) (increase(muster_usage_cost_total[1d]))\",\"legendFormat\":\"{{namespace}}\",\"refId\":\"A\"}],\"title\":\"Cost per day (requested, not measured)\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"short\"}},\"gridPos\":{\"h\":8,\"w\":12,\"x\":0,\"y\":40},\"id\":11,\"targets\":[{\"expr\":\"sum by (namespace) (max by (namespace, resource) (muster_namespace_resource_usage{resource=~\\\"(.+/)?gpu\\\"}))\",\"legendFormat\":\"{{namespace}}\",\"refId\":\"A\"}],\"title\":\"GPUs in use by namespace\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"short\"}},\"gridPos\":{\"h\":8,\"w\":12,\"x\":12,\"y\":40},\"id\":12,\"targets\":[{\"expr\":\"max by (namespace) (muster_namespace_waiting_gangs)\",\"legendFormat\":\"{{namespace}}\",\"refId\":\"A\"}],\"title\":\"Waiting gangs by namespace\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"percentunit\"}},\"gridPos\":{\"h\":8,\"w\":12,\"x\":0,\"y\":48},\"id\":13,\"targets\":[{\"expr\":\"max by (namespace, resource) (muster_namespace_resource_usage) / (max by (namespace, resource) (muster_quota_min) \\u003e 0)\",\"legendFormat\":\"{{namespace}} {{resource}}\",\"refId\":\"A\"}],\"title\":\"Use as a share of the quota's min (above 100% is borrowed)\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"fieldConfig\":{\"defaults\":{\"unit\":\"percentunit\"}},\"gridPos\":{\"h\":8,\"w\":12,\"x\":12,\"y\":48},\"id\":14,\"targets\":[{\"expr\":\"max by (namespace, resource) (muster_namespace_resource_usage) / (max by (namespace, resource) (muster_quota_max) \\u003e 0)\",\"legendFormat\":\"{{namespace}} {{resource}}\",\"refId\":\"A\"}],\"title\":\"Use as a share of the quota's max\",\"type\":\"timeseries\"}],\"schemaVersion\":39,\"templating\":{\"list\":[{\"name\":\"datasource\",\"query\":\"prometheus\",\"type\":\"datasource\"}]},\"time\":{\"from\":\"now-24h\",\"to\":\"now\"},\"title\":\"Muster\",\"uid\":\"muster\"}"
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: muster
  namespace: muster-system
  labels: {}
spec:
  groups:
    - name: muster
      rules:
        - alert: MusterHasNoLeader
          expr: absent(muster_leader == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No Muster replica is scheduling. Run kubectl muster doctor.
        - alert: MusterGangsAreParked
          expr: sum by (reason) (muster_waiting_gangs{reason=~"RequeuingLimitExceeded|InvalidPodGroup|PodGroupNotFound"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} gangs cannot start without help ({{ $labels.reason }}). Run kubectl muster queue -A."
        - alert: MusterGangsKeepFailing
          expr: sum(increase(muster_gang_evictions_total{reason="PodsReadyTimeout"}[1h])) > 5
          labels: {severity: warning}
          annotations:
            summary: Gangs are being evicted for not getting ready. Their PodsReadyTimeout Events name the pods and nodes.
        - alert: MusterLimitIsSaturated
          expr: muster_limit_waiting > 0
          for: 2h
          labels: {severity: info}
          annotations:
            summary: "Work has waited on {{ $labels.kind }} {{ $labels.limit }} in {{ $labels.namespace }} for two hours."
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: muster
  namespace: muster-system
  labels: {}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: muster}
  endpoints:
    - port: https
      scheme: https
      # The namespace label is the workload's, and must not become the scheduler's.
      honorLabels: true
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      # The scheduler signs its own certificate unless it is given --tls-cert-file.
      tlsConfig: {insecureSkipVerify: true}
