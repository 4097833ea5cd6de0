"""The exporter that `greenflow_hook.start()` launches where the host has none.

Its standard input is a socket to the program. Each request is a line of JSON, and gets one in reply:
`begin` {pid, program, quiet}, then any of `reports` {paths} and `save`, and at last `finish`.
"""

import contextlib
import json
import logging
import select
import signal
import socket
import sys
import time
from dataclasses import dataclass
from typing import Any

from greenflow_exporter.config.load import load
from greenflow_exporter.errors import UserError
from greenflow_exporter.host.procfs import GONE, Procfs
from greenflow_exporter.host.tree import TreeHost
from greenflow_exporter.local.recording import Recording, left_running, private_socket
from greenflow_exporter.report import files

SUDDEN_END = "the program ended without Python's clean-up, as when it is killed, so its last second may be missing"


@dataclass(frozen=True)
class _Program:
    pid: int
    reaped_seconds: float = 0.0  # its orphans go to init, so they keep the time that they were last seen with

    def is_top(self, pid: int, ppid: int) -> bool:
        return pid == self.pid


class _Channel:
    def __init__(self) -> None:
        self._socket = socket.socket(fileno=0)
        self._lines = self._socket.makefile("rb", buffering=0)

    def receive(self, seconds: float | None = None) -> dict[str, Any] | None:
        """None if there is no request yet, and an empty one once the program has gone."""
        if not select.select([self._socket], [], [], seconds)[0]:
            return None
        try:
            return dict(json.loads(self._lines.readline()))
        except (OSError, ValueError):
            return {}

    def reply(self, **answer: object) -> bool:
        try:
            self._socket.sendall(json.dumps(answer).encode() + b"\n")
        except OSError:
            return False
        return True


class _Session:
    def __init__(self, channel: _Channel, begin: dict[str, Any], socket_path: str) -> None:
        self._channel = channel
        self._pid, self._quiet = begin["pid"], begin["quiet"]
        self._host = TreeHost(_Program(self._pid))
        self._recording = Recording(load({}), self._host, socket_path, None, begin["program"])
        self._asked_to_finish = False

    def run(self) -> None:
        self._recording.follow(self._has_ended)
        summary = self._recording.finish(None, self._remarks)
        summary = "" if self._quiet else summary
        if not (self._asked_to_finish and self._channel.reply(summary=summary)):
            with contextlib.suppress(OSError):
                sys.stderr.write(summary)

    def _has_ended(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while (request := self._channel.receive(max(0.0, deadline - time.monotonic()))) is not None:
            if request.get("do") == "reports":
                self._channel.reply(errors=[error for name in request["paths"] if (error := self._add_report(name))])
            elif request.get("do") == "save":
                self._recording.save_now()
                self._channel.reply()
            else:
                self._asked_to_finish = bool(request)
                return True
        return self._pid not in self._host.pids  # a child that native code forked may hold the channel open

    def _add_report(self, name: str) -> str:
        try:
            self._recording.paths.append(files.check(name))
        except UserError as error:
            return str(error)
        return ""

    def _remarks(self) -> list[str]:
        if not self._asked_to_finish:
            return [SUDDEN_END]
        # The program's own children, such as multiprocessing's resource tracker, mostly end with it.
        procfs, others = Procfs("/proc"), self._host.pids - {self._pid}
        working = 0
        for pid in others:
            with contextlib.suppress(*GONE):
                stat = procfs.stat(pid)
                working += not stat.exiting and stat.ppid not in self._host.pids
        return left_running(working)


def main() -> None:
    logging.basicConfig(format="greenflow: %(message)s", level=logging.WARNING)
    # A scheduler signals every process of a job. This one ends when the program does, after writing its report.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    channel = _Channel()
    if not (begin := channel.receive()):
        return
    with private_socket() as socket_path:
        try:
            session = _Session(channel, begin, socket_path)
        except UserError as error:
            channel.reply(errors=[str(error)])
            return
        channel.reply(socket=socket_path)
        session.run()
