{{- define "belay.name" -}}
{{- default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* Cut to 52 characters, so that the longest suffix still fits in a label value. */}}
{{- define "belay.fullname" -}}
{{- $name := include "belay.name" . -}}
{{- $full := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- default $full .Values.fullnameOverride | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "belay.serviceAccountName" -}}
{{- default (include "belay.fullname" .) .Values.serviceAccount.name -}}
{{- end -}}

{{- define "belay.image" -}}
{{- with .Values.image -}}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ default $.Chart.AppVersion .tag }}{{ end -}}
{{- end -}}
{{- end -}}

{{- define "belay.releaseLabels" -}}
app.kubernetes.io/name: {{ include "belay.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The component keeps the uninstall Job's Pod out of the Service and the PDB. */}}
{{- define "belay.selectorLabels" -}}
{{ include "belay.releaseLabels" . }}
app.kubernetes.io/component: operator
{{- end -}}

{{- define "belay.labels" -}}
{{ include "belay.releaseLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | trunc 63 | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end -}}

{{/* The common labels and a user's own, which win. Takes (list $ labels). */}}
{{- define "belay.labelsWith" -}}
{{- merge (dict) (default (dict) (index . 1)) (include "belay.labels" (index . 0) | fromYaml) | toYaml -}}
{{- end -}}

{{/* The ConfigMap that holds the catalog, if any. */}}
{{- define "belay.catalogConfigMap" -}}
{{- with .Values.catalog -}}
{{- if gt (len (compact (list .url .inline .existingConfigMap))) 1 -}}
{{- fail "set only one of catalog.url, catalog.inline and catalog.existingConfigMap" -}}
{{- end -}}
{{- if .inline }}{{ include "belay.fullname" $ }}-catalog{{ else }}{{ .existingConfigMap }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* The Pod fields that the operator and the uninstall Job share. */}}
{{- define "belay.podSettings" -}}
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{/* The container fields that the operator and the uninstall Job share. */}}
{{- define "belay.containerSettings" -}}
image: {{ include "belay.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
resources: {{- toYaml .Values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- with .Values.extraEnv }}
env: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* The placeholders' PriorityClass. Takes (dict "root" "name" "annotations"). */}}
{{- define "belay.priorityClass" -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ .name }}
  labels: {{- include "belay.labels" .root | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
value: {{ int .root.Values.placeholder.priorityClass.value }}
preemptionPolicy: Never
description: Belay's placeholder Pods, which hold room on a node and give way to any workload.
{{- end -}}
