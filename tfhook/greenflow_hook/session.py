"""Decides which exporters this process reports to."""

import os

from greenflow_hook import job
from greenflow_hook.link import Link
from greenflow_hook.sender import Sender

SYSTEM_SOCKET = "/run/greenflow/hook.sock"

_sender: Sender | None = None


def start(experiment: str | None) -> None:
    global _sender
    if _sender is None:
        _sender = Sender()
        _sender.links.append(Link(_host_sockets()))
    else:
        _sender.send()  # the work so far keeps the name that it ran under
    _sender.experiment = job.experiment(experiment) or _sender.experiment
    _sender.is_worker = True
    _sender.send()


def _host_sockets() -> list[str]:
    if configured := os.environ.get("GREENFLOW_SOCKET"):
        return [os.path.abspath(configured)]
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    return [SYSTEM_SOCKET, *([f"{runtime}/greenflow/hook.sock"] if runtime else [])]
