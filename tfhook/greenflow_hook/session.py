"""Decides which exporters this process reports to."""

import atexit
import contextlib
import os
import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from greenflow_hook import adapters, inheritance, job, tally
from greenflow_hook.link import Link
from greenflow_hook.notices import warn_once
from greenflow_hook.sender import Sender

if TYPE_CHECKING:
    from greenflow_hook.private import PrivateExporter

SYSTEM_SOCKET = "/run/greenflow/hook.sock"

_sender: Sender | None = None
_private: "PrivateExporter | None" = None
_started_pid: int | None = None
_lock = threading.RLock()


def join() -> None:
    """Report to the exporters that are there already, without counting as a worker."""
    adapters.watch()
    (_sender or _open_sender()).send()


def start(experiment: str | None, reports: Sequence[str]) -> None:
    global _started_pid
    with _lock:
        if _sender:
            _sender.send()  # the work so far keeps the name that it ran under
        sender = _sender or _open_sender()
        sender.experiment = job.experiment(experiment) or sender.experiment
        sender.is_worker = True
        if _started_pid is None:
            atexit.register(_at_exit)
        is_first, _started_pid = _started_pid is None, os.getpid()
        above = inheritance.exporters()
        # A spawned worker runs its parent's call again, and must not overwrite the whole tree's report with its own.
        reports = [path for path in reports if not any(path in taken for taken in above.values())]
        alone = not above and not any(os.path.isdir(os.path.dirname(path)) for path in host_sockets())
        if reports or (alone and is_first and "KUBERNETES_SERVICE_HOST" not in os.environ):
            _measure(sender, reports, quiet=bool(above))
        elif alone and is_first:
            folder = os.path.dirname(host_sockets()[0])
            warn_once("mount", f"this pod has no {folder}, so its FLOPs reach no exporter; mount that host path")
        sender.send()


def host_sockets() -> list[str]:
    if configured := os.environ.get("GREENFLOW_SOCKET"):
        return [os.path.abspath(configured)]
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    return [SYSTEM_SOCKET, *([f"{runtime}/greenflow/hook.sock"] if runtime else [])]


def _open_sender() -> Sender:
    """With a link to the host's exporter, and one to each private exporter of this process's ancestors."""
    global _sender
    _sender = Sender()
    _sender.links += [Link(host_sockets()), *(Link([path]) for path in inheritance.exporters())]
    _sender.experiment = job.experiment(None)
    os.register_at_fork(after_in_child=_after_fork)
    return _sender


def _measure(sender: Sender, reports: Sequence[str], quiet: bool) -> None:
    """Has this process's private exporter write the reports, and launches it if need be."""
    global _private
    if not (_private and _private.is_ours):
        from greenflow_hook.private import PrivateExporter

        try:
            _private = PrivateExporter()
        except OSError as error:
            warn_once("private", f"cannot start a private exporter: {error}; use `greenflow run`")
            return
        if not _private.begin(quiet):
            return
        sender.links.append(Link([_private.socket_path], sent=tally.read()))
        _follow_cells(sender, _private, bool(reports))
    _private.ask("reports", paths=reports)
    inheritance.hand_down(os.environ, _private.socket_path, reports)


def _follow_cells(sender: Sender, exporter: "PrivateExporter", has_reports: bool) -> None:
    """A notebook has no end that anyone sees, so its reports are brought up to date after each cell."""
    ipython = sys.modules.get("IPython")
    if not (shell := ipython and ipython.get_ipython()):
        return

    def save(*_: object) -> None:
        sender.send()
        exporter.ask("save")

    shell.events.register("post_run_cell", save)
    if not has_reports:
        warn_once(
            "notebook", 'the summary comes at the kernel\'s end; start(report="run.html") shows it after each cell'
        )


def _at_exit() -> None:
    # multiprocessing joins its children in an exit handler that may come after this one.
    util = sys.modules.get("multiprocessing.util")
    if util and not util.is_exiting():
        util.Finalize(None, _finish, exitpriority=-200)
    else:
        _finish()


def _finish() -> None:
    if not _sender or _started_pid != os.getpid():
        return
    _sender.send()
    if _private and _private.is_ours:
        with contextlib.suppress(Exception, KeyboardInterrupt):  # the exporter then prints the summary itself
            summary = _private.ask("finish").get("summary", "")
            with contextlib.suppress(Exception):
                sys.stdout.flush()
            sys.stderr.write(summary)
    elif not _private and not any(link.ever_connected for link in _sender.links) and not _is_a_spawned_worker():
        for path in [path for path in host_sockets() if os.path.isdir(os.path.dirname(path))][:1]:
            remedy = "start `greenflow serve`, or use `greenflow run`"
            warn_once("unreached", f"no exporter was reached at {path}, so nothing was reported; {remedy}")


def _is_a_spawned_worker() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(multiprocessing and multiprocessing.parent_process())


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()  # another thread may have held it
