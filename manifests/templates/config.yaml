{{- if include "muster.createConfig" . }}
{{- $config := .Files.Get "scheduler-config.yaml" | fromYaml }}
{{- range $key, $value := deepCopy (.Values.config | default dict) }}
  {{- if not (kindIs "invalid" $value) }}
    {{- $config = mergeOverwrite $config (dict $key $value) }}
  {{- end }}
{{- end }}
{{- include "muster.checkConfig" (list . $config) }}

{{- /* All profiles share a plugin's arguments, so they are gathered in the first. */}}
{{- $packing := .Values.packing | default dict }}
{{- range $plugin, $values := dict "Coscheduling" .Values.coscheduling "ConcurrencyLimit" .Values.concurrencyLimit "Packing" (omit $packing "enabled") }}
  {{- $args := dict }}
  {{- range $profile := $config.profiles }}
    {{- range $entry := $profile.pluginConfig }}
      {{- if eq $entry.name $plugin }}
        {{- if and $args $entry.args (not (deepEqual $args $entry.args)) }}
          {{- fail (printf "config.profiles give %s different arguments; give them in one profile, and all use them" $plugin) }}
        {{- end }}
        {{- $args = $entry.args | default $args }}
        {{- $_ := set $profile "pluginConfig" (without $profile.pluginConfig $entry) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- with mergeOverwrite $args (deepCopy ($values | default dict)) }}
    {{- if eq $plugin "Coscheduling" }}
      {{- include "muster.checkCoscheduling" . }}
    {{- end }}
    {{- $first := first $config.profiles }}
    {{- $_ := set $first "pluginConfig" (append ($first.pluginConfig | default list) (dict "name" $plugin "args" .)) }}
  {{- end }}
{{- end }}

{{- if eq (toString $packing.enabled) "false" }}
  {{- range $profile := $config.profiles }}
    {{- $plugins := $profile.plugins | default dict }}
    {{- $multiPoint := $plugins.multiPoint | default dict }}
    {{- $_ := set $multiPoint "disabled" (append ($multiPoint.disabled | default list) (dict "name" "Packing")) }}
    {{- $_ = set $profile "plugins" (set $plugins "multiPoint" $multiPoint) }}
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
