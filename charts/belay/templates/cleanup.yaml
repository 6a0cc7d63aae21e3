{{- /*
The Job runs after the release is deleted: by then the operator has lost its roles and can start nothing new.
That is also why the Job brings roles of its own, and a PriorityClass for the guards of a static pool.
*/}}
{{- if .Values.cleanup.enabled }}
{{- $name := printf "%s-cleanup" (include "belay.fullname" .) }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
  annotations: {{- toYaml $hook | nindent 4 }}
{{- include "belay.roles" (dict "root" . "name" $name "account" $name "annotations" $hook) }}
{{- $class := .Values.placeholder.priorityClass.name }}
{{- if .Values.placeholder.priorityClass.create }}
{{- $class = $name }}
---
{{ include "belay.priorityClass" (dict "root" . "name" $class "annotations" $hook) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
  annotations: {{- merge (dict "helm.sh/hook-weight" "1") $hook | toYaml | nindent 4 }}
spec:
  activeDeadlineSeconds: {{ int .Values.cleanup.activeDeadlineSeconds }}
  template:
    metadata:
      labels: {{- merge (dict "app.kubernetes.io/component" "cleanup") (include "belay.releaseLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: OnFailure
      {{- /* The only nodes with room may be the ones that the Job is to uncordon. */}}
      {{- $cordon := dict "key" "node.kubernetes.io/unschedulable" "operator" "Exists" "effect" "NoSchedule" }}
      {{- $values := set (deepCopy .Values) "tolerations" (append (default (list) .Values.tolerations) $cordon) }}
      {{- include "belay.podSettings" (dict "Values" $values) | nindent 6 }}
      containers:
        - name: cleanup
          {{- include "belay.containerSettings" . | nindent 10 }}
          args:
            - cleanup
            - --namespace={{ .Release.Namespace }}
            - {{ printf "--placeholder-image=%s" .Values.placeholder.image | quote }}
            - --priority-class={{ $class }}
{{- end }}
