{{- $monitoring := .Values.monitoring | default dict }}
{{- if eq (toString $monitoring.enabled) "true" }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: muster
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson ($monitoring.labels | default dict) }}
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
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: muster
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson ($monitoring.labels | default dict) }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | trim | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {grafana_dashboard: "1"}
data:
  muster.json: {{ .Files.Get "monitoring/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
