{{- if ne .Values.intensity.provider "table" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "greenflow.name" . }}-intensity
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "greenflow.labels" . | nindent 4 }}
spec:
  # One poller, so that the provider's quota does not depend on the number of nodes.
  replicas: 1
  selector:
    matchLabels: {{- include "greenflow.intensitySelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "greenflow.intensitySelector" . | nindent 8 }}
      annotations:
        checksum/config: {{ get (include (print .Template.BasePath "/config.yaml") . | fromYaml).data "intensity.yaml" | sha256sum | quote }}
        prometheus.io/scrape: "false"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        kubernetes.io/os: linux
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      containers:
        - {{ include "greenflow.container" (list . "intensity.yaml" .Values.intensity.tlsSecretName) | indent 10 | trim }}
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- $secrets := dict "token" .Values.intensity.tokenSecretName "tls" .Values.intensity.tlsSecretName }}
          volumeMounts:
            - {name: config, mountPath: /etc/greenflow/config, readOnly: true}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /etc/greenflow/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "greenflow.name" . }}}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret: {secretName: {{ quote $secret }}}
        {{- end }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "greenflow.name" . }}-intensity
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "greenflow.labels" . | nindent 4 }}
spec:
  selector: {{- include "greenflow.intensitySelector" . | nindent 4 }}
  ports:
    - {name: intensity, port: {{ .Values.port }}, targetPort: metrics}
{{- end }}
