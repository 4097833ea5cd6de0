"""What a package needs to add a device, through the entry-point group `greenflow.sources`. See docs/plugins.md.

The entry point is a function that takes a `Context` and returns a `Source`, or None where the host lacks the device.
"""

from greenflow_exporter.accounting.values import Holder
from greenflow_exporter.sources.reading import Context, Reading, Source

__all__ = ["Context", "Holder", "Reading", "Source"]
