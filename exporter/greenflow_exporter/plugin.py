"""What a package needs to add a device, through the entry-point group `greenflow.sources`. See docs/plugins.md.

The entry point is a function that takes a `Context` and returns a `Source`, or None where the host lacks the device.
"""

from dataclasses import dataclass

from greenflow_exporter.accounting.values import Holder
from greenflow_exporter.sources.reading import Reading, Source

__all__ = ["Context", "Holder", "Reading", "Source"]


@dataclass(frozen=True, kw_only=True)
class Context:
    """Where the host's trees are. In a container they are seldom at /sys and /proc."""

    sysfs: str
    procfs: str
