{{- if .Values.catalog.inline }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "belay.catalogConfigMap" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
data: {{- dict .Values.catalog.key .Values.catalog.inline | toYaml | nindent 2 }}
{{- end }}
{{- with .Values.grafanaDashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "belay.fullname" $ }}-dashboard
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "belay.labelsWith" (list $ .labels) | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data: {{- ($.Files.Glob "dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
{{- end }}
