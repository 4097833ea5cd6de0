{{- if .Values.prometheus.rules -}}
{{- $operator := include "greenflow.operator" . -}}
apiVersion: {{ ternary "v1" "monitoring.coreos.com/v1" (empty $operator) }}
kind: {{ ternary "ConfigMap" "PrometheusRule" (empty $operator) }}
metadata:
  name: {{ include "greenflow.name" . }}-rules
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) .Values.prometheus.labels (include "greenflow.labels" . | fromYaml) | toYaml | nindent 4 }}
{{- if $operator }}
spec: {{- include "greenflow.ruleGroups" . | nindent 2 }}
{{- else }}
data:
  greenflow.yaml: | {{- include "greenflow.ruleGroups" . | nindent 4 }}
{{- end }}
{{- end }}
