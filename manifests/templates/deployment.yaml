apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: muster}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: muster}
  template:
    metadata:
      labels: {app.kubernetes.io/name: muster}
      {{- if .Values.createConfig }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
      {{- end }}
    spec:
      serviceAccountName: muster
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: muster}
      {{- range $field, $value := dict "priorityClassName" .Values.priorityClassName "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations "imagePullSecrets" .Values.image.pullSecrets }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: scheduler
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          args:
            - --config=/etc/muster/scheduler-config.yaml
            - --leader-elect-resource-namespace={{ .Release.Namespace }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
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
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/muster, readOnly: true}
      volumes:
        - name: config
          configMap: {name: muster-config}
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
