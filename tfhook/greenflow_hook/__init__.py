"""Counts the FLOPs that a program really runs. The public API is what `__all__` names; the modules are internal."""

from greenflow_hook import adapters
from greenflow_hook.counter import FlopsCounter, totals

__all__ = ["FlopsCounter", "start", "totals"]


def start(experiment: str | None = None) -> None:
    adapters.watch()
