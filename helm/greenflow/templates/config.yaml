{{- $live := ne .Values.intensity.provider "table" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "greenflow.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "greenflow.labels" . | nindent 4 }}
data:
  node.yaml: |
    listen: "{{ .Values.listenAddress }}:{{ .Values.port }}"
    socket: /run/greenflow/hook.sock
    sysfs: /host/sys
    passwd: {{ ternary "/host/etc/passwd" "" .Values.hostUserNames | quote }}
    grid: {{ .Values.grid | quote }}
    pue: {{ .Values.pue }}
    kubernetes_api: {{ .Values.kubernetesApi }}
    {{- with compact (list (join ", " .Values.config.disabled_sources) (ternary "" "nvml" .Values.nvidia.enabled)) }}
    disabled_sources: {{ join ", " . | quote }}
    {{- end }}
    {{- if .Values.tls.secretName }}
    tls_cert_file: /etc/greenflow/tls/tls.crt
    tls_key_file: /etc/greenflow/tls/tls.key
    {{- end }}
    {{- if .Values.tls.clientSecretName }}
    tls_client_ca_file: /etc/greenflow/tls/ca.crt
    {{- end }}
    {{- if $live }}
    intensity_provider: exporter
    intensity_url: {{ ternary "http" "https" (empty .Values.intensity.tlsSecretName) }}://{{ include "greenflow.name" . }}-intensity.{{ .Release.Namespace }}.svc:{{ .Values.port }}
    {{- with .Values.intensity.zone }}
    intensity_zone: {{ . | quote }}
    {{- end }}
    {{- if .Values.intensity.tlsSecretName }}
    intensity_ca_file: /etc/greenflow/intensity-ca/ca.crt
    {{- end }}
    {{- end }}
    {{- with omit .Values.config "disabled_sources" "intensity_refresh_seconds" }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- if $live }}
  intensity.yaml: |
    listen: "{{ .Values.listenAddress }}:{{ .Values.port }}"
    socket: ""
    disabled_sources: nvml
    {{- if ne (toString .Values.grid) "auto" }}
    grid: {{ .Values.grid | quote }}
    {{- end }}
    {{- with pick .Values.config "intensity_refresh_seconds" "intensity_max_age_seconds" }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
    {{- with .Values.intensity }}
    intensity_provider: {{ .provider }}
    {{- with .zone }}
    intensity_zone: {{ . | quote }}
    {{- end }}
    {{- with .url }}
    intensity_url: {{ . | quote }}
    {{- end }}
    {{- if .tokenSecretName }}
    intensity_token_file: /etc/greenflow/token/token
    {{- end }}
    {{- if .tlsSecretName }}
    tls_cert_file: /etc/greenflow/tls/tls.crt
    tls_key_file: /etc/greenflow/tls/tls.key
    {{- end }}
    {{- end }}
  {{- end }}
