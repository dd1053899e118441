{{- include "muster.checkValues" . }}
{{- $image := .Values.image | default dict }}
{{- $selector := dict "app.kubernetes.io/name" "muster" }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- if include "muster.createConfig" . }}
{{- $_ := set $annotations "checksum/config" (include (print .Template.BasePath "/config.yaml") . | sha256sum) }}
{{- end }}
{{- $podSecurity := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- $security := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: muster}
spec:
  replicas: {{ include "muster.replicas" . }}
  selector:
    matchLabels: {app.kubernetes.io/name: muster}
  template:
    metadata:
      labels:
        {{- toYaml (merge $selector (.Values.podLabels | default dict)) | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: muster
      priorityClassName: {{ include "muster.priorityClassName" . | toYaml }}
      securityContext:
        {{- toYaml (mergeOverwrite $podSecurity (.Values.podSecurityContext | default dict)) | nindent 8 }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: muster}
        {{- end }}
      {{- range $field, $value := dict "affinity" .Values.affinity "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations "imagePullSecrets" $image.pullSecrets }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: scheduler
          image: {{ include "muster.image" . | toYaml }}
          {{- with $image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args:
            - --config=/etc/muster/scheduler-config.yaml
            - --leader-elect-resource-namespace={{ .Release.Namespace }}
            {{- range .Values.extraArgs | default list }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - {name: https, containerPort: 10259}
          startupProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
          resources: {{ toJson .Values.resources }}
          securityContext:
            {{- toYaml (mergeOverwrite $security (.Values.securityContext | default dict)) | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/muster, readOnly: true}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: muster-config}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: muster
  namespace: {{ .Release.Namespace }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: muster}
---
apiVersion: v1
kind: Service
metadata:
  name: muster
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: muster}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: muster}
  ports:
    - {name: https, port: 10259}
