{{- if hasKey .Values "rotationPolicy" }}
{{- fail "rotationPolicy is not a value; list policies under rotationPolicies, each with a name and a spec" }}
{{- end }}
{{- $kinds := list
  (dict "key" "rotationPolicies" "apiVersion" "noderotation.io/v1alpha1" "kind" "RotationPolicy")
  (dict "key" "consolidationPolicies" "apiVersion" "belay.sh/v1alpha1" "kind" "ConsolidationPolicy") }}
{{- range $kind := $kinds }}
{{- $seen := dict }}
{{- range $i, $policy := get $.Values $kind.key }}
{{- if dig "create" true $policy }}
{{- if hasKey $seen .name }}
{{- fail (printf "%s[%d]: the name %q is used twice" $kind.key $i .name) }}
{{- end }}
{{- $_ := set $seen .name true }}
{{- $selects := or (dig "spec" "nodePoolSelector" "matchLabels" nil $policy) (dig "spec" "nodePoolSelector" "matchExpressions" nil $policy) }}
{{- if and (eq $kind.kind "RotationPolicy") (not $selects) }}
{{- fail (printf "%s[%d].spec.nodePoolSelector is empty and would select every NodePool; set matchLabels or matchExpressions" $kind.key $i) }}
{{- end }}
---
apiVersion: {{ $kind.apiVersion }}
kind: {{ $kind.kind }}
metadata:
  name: {{ quote .name }}
  labels: {{- include "belay.labels" $ | nindent 4 }}
spec: {{- toYaml .spec | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
