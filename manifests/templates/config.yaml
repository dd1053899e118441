{{- if .Values.createConfig }}
{{- $config := .Files.Get "scheduler-config.yaml" | fromYaml }}
{{- $profile := first $config.profiles }}
{{- $gangs := first $profile.pluginConfig }}
{{- $_ := set $gangs "args" (mergeOverwrite $gangs.args .Values.coscheduling) }}
{{- $_ = set $profile "pluginConfig" (list $gangs (dict "name" "ConcurrencyLimit" "args" .Values.concurrencyLimit)) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster-config
  namespace: {{ .Release.Namespace }}
data:
  scheduler-config.yaml: |
    {{- toYaml $config | nindent 4 }}
{{- end }}
