{{- /* These refuse what would stop the scheduler, where values.schema.json has no way to say so. */}}

{{- define "muster.checkValues" }}
{{- if hasKey (.Values.podLabels | default dict) "app.kubernetes.io/name" }}
  {{- if ne (get .Values.podLabels "app.kubernetes.io/name") "muster" }}
    {{- fail "podLabels cannot change app.kubernetes.io/name, by which the Deployment finds its pods" }}
  {{- end }}
{{- end }}
{{- if and .Values.config (not (include "muster.createConfig" .)) }}
  {{- fail "config has no effect when createConfig is false; remove one of them" }}
{{- end }}
{{- $security := mergeOverwrite (deepCopy (.Values.podSecurityContext | default dict)) (.Values.securityContext | default dict) }}
{{- if and (eq (toString $security.runAsUser) "0") (ne (toString $security.runAsNonRoot) "false") }}
  {{- fail "runAsUser is 0, and a kubelet does not start that with runAsNonRoot; remove it, since Muster needs no root" }}
{{- end }}
{{- $takesValue := false }}
{{- range .Values.extraArgs | default list }}
  {{- $flag := hasPrefix "-" (toString .) }}
  {{- /* A flag that is true or false takes its value only after an equals sign. */}}
  {{- if or (not (or $flag $takesValue)) (has (toString .) (list "true" "false")) }}
    {{- fail (printf "extraArgs: %q is not a flag; write each as --name=value" (toString .)) }}
  {{- end }}
  {{- $takesValue = and $flag (not (contains "=" (toString .))) }}
{{- end }}
{{- end }}

{{- /* The argument is the arguments of Coscheduling. */}}
{{- define "muster.checkCoscheduling" }}
{{- $base := int64 .podGroupBackoffSeconds }}
{{- $longest := int64 .podGroupMaxBackoffSeconds }}
{{- if and $longest (lt $longest $base) }}
  {{- fail (printf "coscheduling.podGroupMaxBackoffSeconds is %d, and must be at least podGroupBackoffSeconds, which is %d" $longest $base) }}
{{- end }}
{{- range $name, $span := pick (.podsReady | default dict) "timeout" "recoveryTimeout" }}
  {{- if and $span (regexMatch "[1-9]" (toString $span)) }}
    {{- /* dateModify leaves the time as it is when the span overflows. */}}
    {{- $start := toDate "2006" "2000" }}
    {{- $end := dateModify $span $start }}
    {{- if or ($end.Equal $start) ($end.After (dateModify "876000h" $start)) }}
      {{- fail (printf "coscheduling.podsReady.%s is %s, and must be at most 100 years; off means no timeout" $name $span) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $name, $price := (.usage | default dict).prices }}
  {{- if gt (float64 (trim (toString $price))) 1e12 }}
    {{- fail (printf "coscheduling.usage.prices: the price of %s must be at most 1e12" $name) }}
  {{- end }}
{{- end }}
{{- end }}

{{- /* The argument is a list of the chart's context and the whole configuration. */}}
{{- define "muster.checkConfig" }}
{{- $chart := first . }}
{{- $config := last . }}
{{- $election := $config.leaderElection | default dict }}
{{- if ne (toString $election.leaderElect) "false" }}
  {{- if or (ne ($election.resourceName | default "muster") "muster") (ne ($election.resourceLock | default "leases") "leases") }}
    {{- fail "config.leaderElection: the scheduler may hold only the Lease muster; remove resourceName and resourceLock" }}
  {{- end }}
{{- else if gt (int (include "muster.replicas" $chart)) 1 }}
  {{- fail "config.leaderElection.leaderElect is false, so every replica would schedule; remove it, or set replicas to 1" }}
{{- end }}
{{- if and ($config.clientConnection | default dict).kubeconfig (not $chart.Values.extraVolumeMounts) }}
  {{- fail "config.clientConnection.kubeconfig names a file that the pod does not have; remove it to use the service account" }}
{{- end }}
{{- $names := list }}
{{- range $config.profiles }}
  {{- if has .schedulerName $names }}
    {{- fail (printf "config.profiles: two are named %s" .schedulerName) }}
  {{- end }}
  {{- $names = append $names .schedulerName }}
{{- end }}
{{- end }}
