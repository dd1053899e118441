{{- /* The scheduler's image. Helm reads an unquoted tag as a float, which it would print with an exponent. */}}
{{- define "muster.image" }}
{{- $image := .Values.image | default dict }}
{{- $tag := ternary $image.tag (toJson $image.tag) (kindIs "string" $image.tag) }}
{{- if or (kindIs "invalid" $image.tag) (not $tag) }}
{{- $tag = .Chart.AppVersion }}
{{- end }}
{{- $image.repository | default "muster-scheduler" }}:{{ $tag }}
{{- end }}

{{- define "muster.replicas" }}
{{- ternary 2 (int .Values.replicas) (kindIs "invalid" .Values.replicas) }}
{{- end }}

{{- /* Empty if the ConfigMap is left to the user. */}}
{{- define "muster.createConfig" }}
{{- if ne (toString .Values.createConfig) "false" }}true{{ end }}
{{- end }}

{{- define "muster.priorityClassName" }}
{{- .Values.priorityClassName | default "muster-scheduler" }}
{{- end }}
