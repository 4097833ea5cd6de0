# Required. A country (DE), a subdivision (US-CA), a cloud region (aws:us-east-1) or a number in g/kWh.
# "auto" takes each node's region label, and needs kubernetesApi.
grid: ""
# The building's overhead. It multiplies CO2, and not energy.
pue: 1.0

# Kilograms of CO2 per calendar month (UTC).
budgets:
  # By namespace, for example {research: 500}. These leave idle power out.
  tenantsKg: {}
  # The whole cluster, idle included. 0 is no budget.
  clusterKg: 0

image:
  repository: greenflow-exporter
  # Empty is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Lets the exporter list pods and read nodes, for experiment names and "grid: auto". Pod names need no API access.
kubernetesApi: false
# Mounts the host's /etc/passwd, so that processes outside pods belong to user:NAME and not user:UID.
hostUserNames: false
# On cgroup v1 each hierarchy is a mount below this one, which only Kubernetes 1.31 with a recent runtime makes read-only.
# There, list /sys/fs/cgroup/cpuacct instead, and /sys/fs/cgroup/unified if the nodes have it.
cgroupPaths: [/sys/fs/cgroup]
# Further keys of the exporter's configuration file, for example {max_processes: 20}.
# intensity_refresh_seconds goes to the pod that polls the provider.
config: {}

nvidia:
  # Asks NVIDIA's container runtime for NVML, without claiming a GPU. Harmless on nodes that have neither.
  enabled: true
  # Set to "nvidia" where that runtime is not the nodes' default. Pods then start only on nodes that have it.
  runtimeClassName: ""

# Live grid intensity. One extra pod polls the provider, and every node's exporter asks that pod.
intensity:
  # table (no live data), electricitymaps or gb.
  provider: table
  zone: ""
  # Empty is the provider's public API.
  url: ""
  # A Secret with the key "token".
  tokenSecretName: ""
  # A Secret with tls.crt, tls.key and ca.crt for the polling pod's Service. Empty is plain HTTP.
  tlsSecretName: ""

tls:
  # A Secret with tls.crt, tls.key and ca.crt. Empty is plain HTTP.
  secretName: ""
  # The DNS name in that certificate. Prometheus scrapes pod addresses, so it checks this name instead.
  serverName: ""
  # A Secret with Prometheus's own tls.crt and tls.key, signed by that ca.crt. If set, scrapers must show such a one.
  clientSecretName: ""

prometheus:
  # operator: a PodMonitor and a PrometheusRule. plain: scrape annotations, and the rules in a ConfigMap.
  # auto: operator if its resources are installed.
  mode: auto
  # Labels that your Prometheus selects on, for example {release: kube-prometheus-stack}.
  labels: {}
  # These two are for the PodMonitor.
  scrapeInterval: 30s
  metricRelabelings: []
  # The rules, alerts and budgets. With several releases in one cluster, leave them on in one.
  rules: true

# ConfigMaps for Grafana's dashboard sidecar.
dashboards:
  enabled: true
  # Empty is the release's namespace.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Use "[::]" on an IPv6 cluster.
listenAddress: 0.0.0.0
port: 19430
hostNetwork: false

resources:
  requests:
    cpu: 20m
    memory: 64Mi
  # No CPU limit: a throttled sampler would miss its readings just when the node is busy.
  limits:
    memory: 256Mi
# Every node uses energy, so every taint is tolerated.
tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
priorityClassName: ""
podAnnotations: {}
podSecurityContext:
  seccompProfile:
    type: RuntimeDefault
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
