"""The GreenFlow exporter. Its interfaces are the `greenflow` command and its metrics, not these modules."""
