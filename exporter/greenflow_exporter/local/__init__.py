"""Local mode: the exporter's sampler and ledger, used from a terminal with no Prometheus."""
