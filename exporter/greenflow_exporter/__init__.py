"""The GreenFlow exporter. Its interfaces are the `greenflow` command and its metrics, not these modules."""

__version__ = "0.1.0"
