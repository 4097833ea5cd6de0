{{- /* Not all of /sys: readOnly does not reach the mounts below a path, and efivars and debugfs are among those. */ -}}
{{- $sysPaths := concat (list "/sys/class" "/sys/devices" "/sys/bus") .Values.cgroupPaths -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "greenflow.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "greenflow.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "greenflow.selector" . | nindent 6 }}
  # No surge: two exporters on one node would both book its energy.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}
  template:
    metadata:
      labels: {{- include "greenflow.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ get (include (print .Template.BasePath "/config.yaml") . | fromYaml).data "node.yaml" | sha256sum | quote }}
        {{- if not (include "greenflow.operator" .) }}
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ .Values.port | quote }}
        prometheus.io/scheme: {{ ternary "http" "https" (empty .Values.tls.secretName) }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      # To see every process, and to learn which of them is at the other end of the hook's socket.
      hostPID: true
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      serviceAccountName: {{ include "greenflow.name" . }}
      automountServiceAccountToken: {{ .Values.kubernetesApi }}
      enableServiceLinks: false
      # RAPL's counters and the socket's folder belong to root. No capability is needed for either.
      securityContext: {{- merge (dict) .Values.podSecurityContext (dict "runAsUser" 0 "runAsGroup" 0) | toYaml | nindent 8 }}
      {{- with .Values.nvidia.runtimeClassName }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "tolerations" "nodeSelector" "affinity" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - {{ include "greenflow.container" (list . "node.yaml" .Values.tls.secretName) | indent 10 | trim }}
          env:
            - name: GREENFLOW_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- if .Values.nvidia.enabled }}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/greenflow/config, readOnly: true}
            {{- range $index, $path := $sysPaths }}
            - name: sys-{{ $index }}
              mountPath: {{ print "/host" $path | quote }}
              readOnly: true
              {{- if semverCompare ">=1.31.0-0" $.Capabilities.KubeVersion.Version }}
              recursiveReadOnly: IfPossible
              {{- end }}
            {{- end }}
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
            - {name: socket, mountPath: /run/greenflow}
            {{- if .Values.hostUserNames }}
            - {name: passwd, mountPath: /host/etc/passwd, readOnly: true}
            {{- end }}
            {{- if .Values.tls.secretName }}
            - {name: tls, mountPath: /etc/greenflow/tls, readOnly: true}
            {{- end }}
            {{- if .Values.intensity.tlsSecretName }}
            - {name: intensity-ca, mountPath: /etc/greenflow/intensity-ca, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "greenflow.name" . }}}
        # The container's own /sys will not do: runtimes hide the RAPL counters there.
        {{- range $index, $path := $sysPaths }}
        - name: sys-{{ $index }}
          hostPath: {path: {{ quote $path }}, type: Directory}
        {{- end }}
        # Links whose names give each container's pod. The logs that they point to are not mounted.
        - name: container-logs
          hostPath: {path: /var/log/containers, type: DirectoryOrCreate}
        - name: socket
          hostPath: {path: /run/greenflow, type: DirectoryOrCreate}
        {{- if .Values.hostUserNames }}
        - name: passwd
          hostPath: {path: /etc/passwd, type: File}
        {{- end }}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.intensity.tlsSecretName }}
        - name: intensity-ca
          secret:
            secretName: {{ quote . }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
