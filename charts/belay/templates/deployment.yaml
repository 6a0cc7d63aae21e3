{{- $catalog := include "belay.catalogConfigMap" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "belay.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels: {{- include "belay.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "belay.selectorLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "belay.serviceAccountName" . }}
      {{- include "belay.podSettings" . | nindent 6 }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "belay.selectorLabels" . | nindent 20 }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: operator
          {{- include "belay.containerSettings" . | nindent 10 }}
          args:
            - operator
            - --leader-elect
            - --namespace={{ .Release.Namespace }}
            - --metrics-bind-address=:{{ .Values.metrics.service.port }}
            - --health-probe-bind-address=:8081
            - {{ printf "--placeholder-image=%s" .Values.placeholder.image | quote }}
            - --priority-class={{ .Values.placeholder.priorityClass.name }}
            - --max-moves={{ int .Values.moves.max }}
            - --max-not-ready={{ .Values.moves.maxNotReady }}
            {{- if $catalog }}
            - --catalog=/etc/belay/catalog/{{ .Values.catalog.key }}
            {{- else if .Values.catalog.url }}
            - {{ printf "--catalog=%s" .Values.catalog.url | quote }}
            {{- end }}
            - --catalog-refresh={{ .Values.catalog.refresh }}
            - --catalog-max-age={{ .Values.catalog.maxAge }}
            {{- with .Values.liveConfig.namespaces }}
            - --liveconfig-namespaces={{ join "," . }}
            {{- end }}
            - --liveconfig-check-interval={{ .Values.liveConfig.checkInterval }}
            {{- if .Values.logging.development }}
            - --zap-devel
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.service.port }}}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            initialDelaySeconds: 15
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 10
            timeoutSeconds: 5
          {{- if $catalog }}
          volumeMounts:
            - {name: catalog, mountPath: /etc/belay/catalog, readOnly: true}
      volumes:
        - name: catalog
          configMap:
            name: {{ $catalog }}
          {{- end }}
