{{- with .Values.placeholder.priorityClass }}
{{- if .create }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ .name }}
  labels: {{- include "belay.labels" $ | nindent 4 }}
value: {{ int .value }}
preemptionPolicy: Never
description: Belay's placeholder Pods, which hold room on a node and give way to any workload.
{{- end }}
{{- end }}
