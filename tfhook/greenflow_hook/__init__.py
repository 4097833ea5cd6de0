"""Counts the FLOPs that a program really runs. The public API is what `__all__` names; the modules are internal."""

import os
import sys
from collections.abc import Iterable

from greenflow_hook import adapters
from greenflow_hook.counter import FlopsCounter, totals
from greenflow_hook.notices import warn_once

__all__ = ["FlopsCounter", "start", "totals"]

_File = str | os.PathLike[str]


def start(experiment: str | None = None, report: _File | Iterable[_File] | None = None) -> None:
    """Count from now on, and report to this host's exporter. Call it before or after importing the framework.

    Where the host has no exporter, a private one measures this process tree and prints a summary at exit.
    `report` names one or more .json, .csv, .md or .html files for it to write, with or without a host's exporter.
    """
    files = [report] if isinstance(report, str | os.PathLike) else report or ()
    reports = [os.path.abspath(os.path.expanduser(file)) for file in files]
    adapters.watch()
    if sys.platform == "linux":
        from greenflow_hook import session

        session.start(experiment, list(dict.fromkeys(reports)))
    elif reports:
        warn_once("report", "reports need Linux; here, read greenflow_hook.totals()")
