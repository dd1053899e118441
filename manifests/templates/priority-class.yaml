{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: muster-scheduler
# The highest that a class other than Kubernetes' own can have.
value: 1000000000
description: Keeps Muster's own pods from being preempted by the work that it schedules.
{{- end }}
