"""Counts the FLOPs that a program really runs. The public API is what `__all__` names; the modules are internal."""

import sys

from greenflow_hook import adapters
from greenflow_hook.counter import FlopsCounter, totals

__all__ = ["FlopsCounter", "start", "totals"]


def start(experiment: str | None = None) -> None:
    """Count from now on, and report to this host's exporter. Call it before or after importing the framework."""
    adapters.watch()
    if sys.platform == "linux":
        from greenflow_hook import session

        session.start(experiment)
