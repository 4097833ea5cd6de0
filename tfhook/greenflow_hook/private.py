"""Launches an exporter for this process tree alone, and talks to it. It is a program of its own, never imported."""

import json
import os
import socket
import subprocess
import sys
import threading
from typing import Any

from greenflow_hook.notices import warn_once

PATIENCE_SECONDS = 30.0
# It forks at once, so that it is no child of the program's, whose `os.wait()` would hang on it. The current folder
# comes off its path, where it could hide a module, and ours goes on.
LAUNCH = """\
import os, sys
if os.fork(): os._exit(0)
sys.path = [*filter(None, sys.path), sys.argv[1]]
from greenflow_exporter.local.private import main
main()
"""


class PrivateExporter:
    def __init__(self) -> None:
        """Raises OSError where it cannot be launched."""
        if not sys.executable or getattr(sys, "frozen", False):
            raise OSError("this program has no Python interpreter to run it with")
        self.socket_path = ""
        self._unanswered = 0
        self._lock = threading.Lock()
        self._channel, theirs = socket.socketpair()
        self._channel.settimeout(PATIENCE_SECONDS)
        with theirs:
            command = [sys.executable, "-c", LAUNCH, os.path.dirname(os.path.dirname(os.path.abspath(__file__)))]
            # A session of its own keeps Ctrl-C and a notebook's interrupt away from it.
            subprocess.run(command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True)
        os.register_at_fork(after_in_child=self._channel.close)

    @property
    def is_ours(self) -> bool:
        """False in a forked child, and once the exporter has gone."""
        return self._channel.fileno() >= 0

    def begin(self, quiet: bool) -> bool:
        """Waits for its baseline, so that all work from here on is measured. `quiet` leaves out the summary."""
        program = os.path.basename(sys.argv[0]) if sys.argv[:1] not in ([], [""], ["-c"], ["-"]) else "python"
        answer = self.ask("begin", pid=os.getpid(), program=program.encode(errors="replace").decode(), quiet=quiet)
        self.socket_path = answer.get("socket", "")
        if not self.socket_path:
            self._channel.close()
        return self.is_ours

    def ask(self, do: str, **details: object) -> dict[str, Any]:
        """Its errors are shown and not raised, because the program must go on."""
        if not self.is_ours:
            return {}
        with self._lock:
            try:
                answer = self._exchange(json.dumps({"do": do, **details}).encode() + b"\n")
            except OSError as error:
                self._channel.close()
                answer = {"errors": [f"the private exporter does not answer ({error}); run `greenflow doctor`"]}
        for message in answer.get("errors", ()):
            warn_once(message, message)
        return answer

    def _exchange(self, request: bytes) -> dict[str, Any]:
        self._channel.sendall(request, socket.MSG_NOSIGNAL)
        self._unanswered += 1  # more than one after an interrupt, whose answer is still to come
        received = b""
        while self._unanswered:
            if not (more := self._channel.recv(65536)):
                raise OSError("it has ended")
            received += more
            self._unanswered -= more.count(b"\n")
        return dict(json.loads(received.splitlines()[-1]))
