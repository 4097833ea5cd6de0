{{- /* The checks that involve two values, or where the schema's message would not name the remedy. */ -}}
{{- $grid := toString .Values.grid }}
{{- if not $grid }}
{{- fail "grid is required, because CO2 per kWh differs fiftyfold between grids. Set a country (--set grid=DE), a subdivision (US-CA), a cloud region (aws:us-east-1), a number in g/kWh, or auto for each node's region." }}
{{- end }}
{{- if kindIs "bool" .Values.grid }}
{{- fail "YAML read grid as true or false. For Norway, quote it: grid: \"NO\"." }}
{{- end }}
{{- if hasPrefix "-" $grid }}
{{- fail (printf "grid is %s, but g/kWh cannot be negative." $grid) }}
{{- end }}
{{- $number := "^[0-9]+([.][0-9]+)?(e[-+]?[0-9]+)?$" }}
{{- if not (and (regexMatch $number (toString .Values.pue)) (ge (float64 .Values.pue) 1.0) (le (float64 .Values.pue) 5.0)) }}
{{- fail (printf "pue is %v. It must be a number from 1 to 5, such as 1.2." .Values.pue) }}
{{- end }}
{{- range $tenant, $kg := .Values.budgets.tenantsKg }}
{{- if not (regexMatch "^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?|(user|host):.+|_other)$" $tenant) }}
{{- fail (printf "budgets.tenantsKg has %q, which is no tenant's name. Use a namespace, or user:NAME." $tenant) }}
{{- end }}
{{- if not (and (regexMatch $number (toString $kg)) (gt (float64 $kg) 0.0)) }}
{{- fail (printf "budgets.tenantsKg.%s is %v. It must be a number of kilograms above 0, with no unit." $tenant $kg) }}
{{- end }}
{{- end }}
{{- if not (regexMatch $number (toString .Values.budgets.clusterKg)) }}
{{- fail (printf "budgets.clusterKg is %v. It must be a number of kilograms with no unit, or 0 for no budget." .Values.budgets.clusterKg) }}
{{- end }}
{{- if not (regexMatch "^([1-9][0-9]?s|1m|2m)$" .Values.prometheus.scrapeInterval) }}
{{- fail "prometheus.scrapeInterval must be 1s to 99s, 1m or 2m. The rules need two scrapes in every 5 minutes." }}
{{- end }}
{{- if and (eq $grid "auto") (not .Values.kubernetesApi) }}
{{- fail "grid=auto reads each node's region label from the Kubernetes API. Set kubernetesApi=true, or name the grid." }}
{{- end }}
{{- with .Values.intensity }}
{{- if and (eq .provider "electricitymaps") (not (and .zone .tokenSecretName)) }}
{{- fail "intensity.provider=electricitymaps needs intensity.zone, and intensity.tokenSecretName: a Secret with the key \"token\"." }}
{{- end }}
{{- if and (eq .provider "table") (or .zone .url .tokenSecretName .tlsSecretName) }}
{{- fail "The intensity settings would be ignored. Set intensity.provider to electricitymaps or gb, or remove them." }}
{{- end }}
{{- end }}
{{- with .Values.tls }}
{{- if and .clientSecretName (not .secretName) }}
{{- fail "tls.clientSecretName needs tls.secretName, the exporter's own certificate." }}
{{- end }}
{{- if and .secretName (not .serverName) (include "greenflow.operator" $) }}
{{- fail "The PodMonitor needs tls.serverName, the DNS name in the certificate of tls.secretName." }}
{{- end }}
{{- end }}
{{- if and (or .Values.budgets.tenantsKg .Values.budgets.clusterKg) (not .Values.prometheus.rules) }}
{{- fail "Budgets are installed with the rules. Set prometheus.rules=true, or remove the budgets from this release." }}
{{- end }}
{{- $managed := dict "grid" "grid" "pue" "pue" "listen" "listenAddress and port" "kubernetes_api" "kubernetesApi" "passwd" "hostUserNames" "tls_cert_file" "tls" "tls_key_file" "tls" "tls_client_ca_file" "tls" "intensity_provider" "intensity" "intensity_url" "intensity" "intensity_zone" "intensity" "intensity_token_file" "intensity" "intensity_ca_file" "intensity" }}
{{- range $key, $_ := .Values.config }}
{{- if hasKey $managed $key }}
{{- fail (printf "config.%s is set by the chart. Use the value %s." $key (get $managed $key)) }}
{{- else if has $key (list "socket" "sysfs" "node_name") }}
{{- fail (printf "config.%s is set by the chart, to match its mounts. Remove it." $key) }}
{{- end }}
{{- end }}
