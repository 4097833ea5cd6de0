"""The connection to one exporter. It never waits, and delivers each piece of work at most once."""

import contextlib
import os
import socket
from collections.abc import Mapping, Sequence

from greenflow_hook import wire
from greenflow_hook.tally import Tally

NOTHING = Tally({}, {})


class Link:
    def __init__(self, paths: Sequence[str], sent: Tally = NOTHING) -> None:
        """`paths` are tried in order. `sent` is work that this exporter is not to hear of."""
        self.paths = paths
        self.ever_connected = False
        self._socket: socket.socket | None = None
        self._identity: os.stat_result | None = None
        self._sent = sent  # unsent work is whatever the tally has beyond this, so it takes no memory
        self._unfinished = b""
        self._sending = sent

    def send(self, now: Tally | None, about: Mapping[str, object]) -> None:
        """Without a tally it sends an empty line, which only keeps the connection."""
        # The second try is for a connection that turns out to have died since the last line.
        for _ in range(2):
            try:
                connection = self._still_ours() or self._connect()
                if not connection:
                    return
                if self._finish_line(connection):
                    self._unfinished = wire.line(now, self._sent, about) if now else b"\n"
                    self._sending = now or self._sent
                    self._finish_line(connection)
                return
            except OSError:
                self.close()

    def close(self) -> None:
        """The exporter discards a line without its end, so that work counts as unsent."""
        if connection := self._still_ours():
            connection.close()
        self._socket, self._unfinished, self._sending = None, b"", self._sent

    def _still_ours(self) -> socket.socket | None:
        """A program that turns into a daemon closes every descriptor, and its next file gets our number."""
        if self._socket and self._identity:
            with contextlib.suppress(OSError):
                if os.path.samestat(os.fstat(self._socket.fileno()), self._identity):
                    return self._socket
            self._socket.detach()
            self._socket, self._unfinished, self._sending = None, b"", self._sent
        return None

    def _finish_line(self, connection: socket.socket) -> bool:
        try:
            while self._unfinished:
                # Without the flag, a program that has restored SIGPIPE's default would die with the exporter.
                self._unfinished = self._unfinished[connection.send(self._unfinished, socket.MSG_NOSIGNAL) :]
        except BlockingIOError:
            return False
        self._sent = self._sending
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
