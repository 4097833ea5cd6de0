"""/metrics, the probes, the status page and the hook socket."""
