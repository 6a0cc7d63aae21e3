{{- $name := include "belay.fullname" . }}
{{- if .Values.metrics.service.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
spec:
  type: {{ .Values.metrics.service.type }}
  selector: {{- include "belay.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metrics.service.port }}, targetPort: metrics}
{{- end }}
{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
{{- if not $.Values.metrics.service.enabled }}
{{- fail "metrics.serviceMonitor.enabled needs metrics.service.enabled" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "belay.labelsWith" (list $ .labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "belay.releaseLabels" $ | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval }}
      scrapeTimeout: {{ .scrapeTimeout }}
      # Keeps the namespace label of a LiveConfig's metrics from being replaced by the operator's.
      honorLabels: true
{{- end }}
{{- end }}
