{{/* SECURITY.md says what each permission is for. */}}

{{- define "belay.clusterRules" -}}
- apiGroups: [""]
  resources: [namespaces, persistentvolumes, persistentvolumeclaims]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [nodes, pods]
  verbs: [get, list, watch, patch]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: [""]
  resources: [events]
  verbs: [list, watch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [apps]
  resources: [daemonsets, deployments, replicasets, statefulsets]
  verbs: [get, list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch]
- apiGroups: [storage.k8s.io]
  resources: [csinodes]
  verbs: [get, list, watch]
- apiGroups: [karpenter.sh]
  resources: [nodepools]
  verbs: [get, list, watch, patch]
- apiGroups: [karpenter.sh]
  resources: [nodeclaims]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [belay.sh]
  resources: [moves]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [belay.sh]
  resources: [brakes, consolidationpolicies]
  verbs: [get, list, watch]
- apiGroups: [belay.sh]
  resources: [liveconfigs]
  verbs: [get, list, watch, patch]
- apiGroups: [belay.sh]
  resources: [moves/status, consolidationpolicies/status, liveconfigs/status]
  verbs: [update]
- apiGroups: [belay.sh]
  resources: [moves/finalizers]
  verbs: [update]
- apiGroups: [noderotation.io]
  resources: [rotationpolicies]
  verbs: [get, list, watch]
- apiGroups: [noderotation.io]
  resources: [rotationpolicies/status]
  verbs: [update]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames:
    - brakes.belay.sh
    - consolidationpolicies.belay.sh
    - liveconfigs.belay.sh
    - moves.belay.sh
    - rotationpolicies.noderotation.io
  verbs: [get]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [node-rotation-controller.noderotation.io]
  verbs: [list]
{{- end -}}

{{- define "belay.namespaceRules" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [create, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [belay.belay.sh]
  verbs: [get, update]
{{- end -}}

{{/* The operator's roles, bound to one ServiceAccount. Takes (dict "root" "name" "account" "annotations"). */}}
{{- define "belay.roles" -}}
{{- range $kind, $rules := dict "ClusterRole" "belay.clusterRules" "Role" "belay.namespaceRules" }}
{{- range $suffix := list "" "Binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}{{ $suffix }}
metadata:
  name: {{ $.name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.root.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "belay.labels" $.root | nindent 4 }}
  {{- with $.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if $suffix }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.account }}, namespace: {{ $.root.Release.Namespace | quote }}}
{{- else }}
rules: {{- include $rules $.root | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}
