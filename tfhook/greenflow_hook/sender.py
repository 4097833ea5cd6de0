"""The thread that reports this process's work, about once a second and at exit."""

import atexit
import os
import sys
import threading
import time

from greenflow_hook import job, tally
from greenflow_hook.link import Link
from greenflow_hook.notices import warn_once

PERIOD_SECONDS = 1.0
EXIT_WAIT_SECONDS = 30.0  # for the thread to finish pricing queued calls; never for an exporter


class Sender:
    def __init__(self) -> None:
        self.links: list[Link] = []
        self.experiment: str | None = None
        self.is_worker = False  # else it counts as one only once it has done work
        self._follows_multiprocessing = False
        self._lock = threading.Lock()
        self._start_thread()
        atexit.register(self.send)
        os.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)

    def send(self) -> None:
        lock = self._lock
        if not lock.acquire(timeout=EXIT_WAIT_SECONDS):
            return
        try:
            now = tally.read()
            if not (self.is_worker or now.work or now.uncounted):
                self._keep_in_touch()
            else:
                # Read each time: programs often set TF_CONFIG themselves, after their imports.
                about = {**job.position(), **({"experiment": self.experiment} if self.experiment else {})}
                for link in self.links:
                    link.send(now, about)
        except Exception as error:
            warn_once("send", f"cannot report FLOPs: {error!r}")
        finally:
            lock.release()

    def _keep_in_touch(self) -> None:
        """Connect before there is work, because the exporter can identify a process only while it lives."""
        for link in self.links:
            link.send(None, {})

    def _start_thread(self) -> None:
        threading.Thread(target=self._run, name="greenflow", daemon=True).start()

    def _run(self) -> None:
        while True:
            time.sleep(PERIOD_SECONDS)
            self.send()

    def _before_fork(self) -> None:
        # multiprocessing ends its children without atexit, and clears the finalizers that they inherit.
        if (util := sys.modules.get("multiprocessing.util")) and not self._follows_multiprocessing:
            self._follows_multiprocessing = True
            util.register_after_fork(self, lambda _: util.Finalize(None, self.send, exitpriority=-100))

    def _after_fork(self) -> None:
        """The kernel would book a line on the parent's connection to the parent, so the child makes its own."""
        self._lock = threading.Lock()
        self.is_worker = False
        for link in self.links:
            link.close()
        self.links = [Link(link.paths) for link in self.links]
        self._keep_in_touch()
        self._start_thread()
