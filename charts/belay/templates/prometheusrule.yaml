{{- $values := .Values.prometheusRule }}
{{- if $values.enabled }}
{{- $rules := list }}
{{- range $key, $alert := .Files.Get "alerts.yaml" | fromYaml }}
{{- $settings := get $values $key }}
{{- if and $settings (dig "enabled" true $settings) }}
{{- range $name, $value := $settings }}
{{- range $field := list "expr" "summary" }}
{{- $_ := set $alert $field (replace (printf "${%s}" $name) (toString $value) (get $alert $field)) }}
{{- end }}
{{- end }}
{{- $annotations := dict "summary" $alert.summary }}
{{- with $values.runbookURL }}
{{- $_ := set $annotations "runbook_url" (printf "%s#%s" . (lower $alert.alert)) }}
{{- end }}
{{- $rules = append $rules (dict "alert" $alert.alert "expr" $alert.expr "for" $settings.for "labels" (dict "severity" $settings.severity) "annotations" $annotations) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "belay.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labelsWith" (list . $values.labels) | nindent 4 }}
spec:
  groups:
    - name: belay
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}
