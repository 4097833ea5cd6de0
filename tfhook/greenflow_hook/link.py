"""The connection to one exporter. It never waits, and delivers each piece of work at most once."""

import contextlib
import os
import socket
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from greenflow_hook import wire
from greenflow_hook.tally import Tally

NOTHING = Tally({}, {})
MAX_WAITING_NAMES = 256  # beyond it, the oldest experiment's unsent work goes under the next one's name


class _Due(NamedTuple):
    tally: Tally
    about: Mapping[str, object]


class Link:
    def __init__(self, paths: Sequence[str], sent: Tally = NOTHING) -> None:
        """`paths` are tried in order. `sent` is work that this exporter is not to hear of."""
        self.paths = paths
        self.ever_connected = False
        self._socket: socket.socket | None = None
        self._identity: os.stat_result | None = None
        self._sent = sent  # unsent work is whatever the tally has beyond this, so it takes no memory
        self._waiting: deque[_Due] = deque(maxlen=MAX_WAITING_NAMES)  # the latest tally under each name in turn
        self._sending: _Due | None = None
        self._unfinished = b""

    def send(self, now: Tally | None, about: Mapping[str, object]) -> None:
        """Without a tally it sends an empty line, which only keeps the connection."""
        if now:
            if self._waiting and self._waiting[-1].about.get("experiment") == about.get("experiment"):
                self._waiting.pop()
            self._waiting.append(_Due(now, about))
        # The second try is for a connection that turns out to have died since the last line.
        for _ in range(2):
            try:
                if connection := self._still_ours() or self._connect():
                    self._unfinished = self._unfinished or (b"" if now else b"\n")
                    while self._finish_line(connection) and self._waiting:
                        self._sending = self._waiting[0]
                        self._unfinished = wire.line(self._sending.tally, self._sent, self._sending.about)
                return
            except OSError:
                self.close()

    def close(self) -> None:
        if connection := self._still_ours():
            connection.close()
        self._forget_connection()

    def _forget_connection(self) -> None:
        """The exporter discards a line without its end, so that work counts as unsent."""
        self._socket, self._sending, self._unfinished = None, None, b""

    def _still_ours(self) -> socket.socket | None:
        """A program that turns into a daemon closes every descriptor, and its next file gets our number."""
        if self._socket and self._identity:
            with contextlib.suppress(OSError):
                if os.path.samestat(os.fstat(self._socket.fileno()), self._identity):
                    return self._socket
            self._socket.detach()
            self._forget_connection()
        return None

    def _finish_line(self, connection: socket.socket) -> bool:
        try:
            while self._unfinished:
                # Without the flag, a program that has restored SIGPIPE's default would die with the exporter.
                self._unfinished = self._unfinished[connection.send(self._unfinished, socket.MSG_NOSIGNAL) :]
        except BlockingIOError:
            return False
        if self._sending:
            if self._waiting and self._waiting[0] is self._sending:
                self._waiting.popleft()
            self._sent, self._sending = self._sending.tally, None
        return True

    def _connect(self) -> socket.socket | None:
        for path in self.paths:
            connection = socket.socket(socket.AF_UNIX)
            connection.setblocking(False)
            try:
                connection.connect(path)
            except (OSError, ValueError):
                connection.close()
                continue
            self._socket, self._identity, self.ever_connected = connection, os.fstat(connection.fileno()), True
            return connection
        return None
