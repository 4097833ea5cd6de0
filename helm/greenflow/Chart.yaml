apiVersion: v2
name: greenflow
description: Energy, CO2 and FLOPs per pod and namespace, with dashboards and carbon-budget alerts
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [energy, carbon, flops, prometheus, grafana]
