{{- if .Values.createConfig }}
{{- $config := .Files.Get "scheduler-config.yaml" | fromYaml }}
{{- $profile := first $config.profiles }}
{{- $gangs := first $profile.pluginConfig }}
{{- $_ := set $gangs "args" (mergeOverwrite $gangs.args .Values.coscheduling) }}
{{- $_ = set $profile "pluginConfig" (list $gangs (dict "name" "ConcurrencyLimit" "args" .Values.concurrencyLimit)) }}
{{- $packing := .Values.packing | default dict }}
{{- with omit $packing "enabled" }}
{{- $_ = set $profile "pluginConfig" (append $profile.pluginConfig (dict "name" "Packing" "args" .)) }}
{{- end }}
{{- if eq (toString $packing.enabled) "false" }}
{{- range $config.profiles }}
{{- $_ = set .plugins.multiPoint "disabled" (list (dict "name" "Packing")) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster-config
  namespace: {{ .Release.Namespace }}
data:
  scheduler-config.yaml: |
    {{- toYaml $config | nindent 4 }}
{{- end }}
