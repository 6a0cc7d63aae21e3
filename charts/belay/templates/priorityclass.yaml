{{- if .Values.placeholder.priorityClass.create }}
{{ include "belay.priorityClass" (dict "root" . "name" .Values.placeholder.priorityClass.name) }}
{{- end }}
