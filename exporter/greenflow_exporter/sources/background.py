"""Keeps a source that may be slow, or hang, off the sampler's thread."""

import queue
import threading
import time
from dataclasses import replace

from greenflow_exporter.accounting.values import SHARED_COMPONENTS
from greenflow_exporter.sources.meter import Meter, Metered

MAX_WAIT_SECONDS = 2.5  # long, because a late answer makes the owners' gauges dip and then jump
FIRST_WAIT_SECONDS = 0.25  # short, because a job may be waiting to start
PATIENCE_SECONDS = 5.0  # beyond one interval, before a source counts as hung


class BackgroundMeter:
    """A meter on a thread of its own. A sample waits briefly for it, and a late answer joins the next sample."""

    def __init__(self, meter: Meter, interval_seconds: float) -> None:
        self.name = meter.name
        self._meter = meter
        self._wait_seconds = min(MAX_WAIT_SECONDS, interval_seconds / 2)
        self._hung_seconds = interval_seconds + PATIENCE_SECONDS
        self._questions: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Metered | None] = queue.SimpleQueue()
        self._asked_at: float | None = None
        self._on_time = self._hung = False
        self._late: Metered | None = None
        self._latest: Metered | None = None
        threading.Thread(target=self._serve, name=f"source-{meter.name}", daemon=True).start()

    def begin(self) -> None:
        if self._asked_at is not None and not self._answers.empty():
            self._take_late(self._answers.get())
        if self._asked_at is None and not self._meter.absent:
            self._asked_at = time.monotonic()
            self._questions.put(None)
            self._on_time = True

    def collect(self) -> Metered | None:
        if self._asked_at is None:
            return None
        answer = None
        if self._on_time:
            wait_seconds = self._wait_seconds if self._latest else min(self._wait_seconds, FIRST_WAIT_SECONDS)
            try:
                answer = self._answers.get(timeout=max(0.0, self._asked_at + wait_seconds - time.monotonic()))
                self._asked_at, self._latest = None, answer
            except queue.Empty:
                self._on_time = False
        late, self._late = self._late, None
        if answer or late:
            return _joined(late, answer) if late and answer else late or answer
        return None if self._asked_at is None else self._still_waiting(time.monotonic() - self._asked_at)

    def _still_waiting(self, seconds: float) -> Metered | None:
        self._hung = seconds > self._hung_seconds
        if self._hung:
            skipped = self._latest.skipped_intervals if self._latest else 0
            problem = f"it has not answered for over {self._hung_seconds:g} s"
            self._latest = Metered(self.name, problem=problem, skipped_intervals=skipped)
        return self._latest and replace(self._latest, measurements=(), waiting=not self._latest.problem)

    def _take_late(self, answer: Metered | None) -> None:
        """The thread is idle now, so its meter may be touched."""
        self._asked_at = None
        if self._hung:
            self._hung = False
            self._meter.forget()
        elif answer:
            # The model has stood in for the CPU and DRAM meanwhile, and no interval is booked twice.
            self._meter.forget(SHARED_COMPONENTS)
            kept = [each for each in answer.measurements if each.component not in SHARED_COMPONENTS]
            self._late = self._latest = replace(answer, measurements=kept)

    def _serve(self) -> None:
        while not self._meter.absent:
            self._questions.get()
            self._answers.put(self._meter.collect())


def _joined(earlier: Metered, later: Metered) -> Metered:
    joined = {each.id: each for each in earlier.measurements}
    for each in later.measurements:
        if first := joined.get(each.id):
            holders = {holder.pid: holder for holder in (*first.holders, *each.holders)}
            joules, seconds = first.joules + each.joules, first.seconds + each.seconds
            each = replace(each, joules=joules, seconds=seconds, holders=list(holders.values()))
        joined[each.id] = each
    return replace(later, measurements=list(joined.values()))
