"""This process's running totals. Adapters add to them; the sender and the counters read them."""

import os
import threading
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

from greenflow_hook.costs import Cost
from greenflow_hook.notices import warn_once

MAX_QUEUED = 4096
MAX_UNCOUNTED_NAMES = 64


class Tally(NamedTuple):
    """All work so far."""

    work: dict[str, Cost]  # by precision
    uncounted: dict[str, int]
    other_counted: bool = True


_queue: deque[Cost] = deque()
_lock = threading.RLock()
_work: dict[str, Cost] = {}
_uncounted: Counter[str] = Counter()
_flushers: list[Callable[[], None]] = []
_recomputing = False
_other_counted = True


def record(cost: Cost, _append: Callable[[Cost], None] = _queue.append) -> None:
    """Book work that has run. This is the hot path: it takes no lock and leaves the sums for later."""
    _append(cost)
    if len(_queue) > MAX_QUEUED:
        _fold()


def record_uncounted(op: str, calls: int = 1) -> None:
    """Name work that ran and could not be priced."""
    with _lock:
        known = op in _uncounted or len(_uncounted) < MAX_UNCOUNTED_NAMES
        _uncounted[op if known else "_other"] += calls


def skip_other() -> None:
    """Say that a framework did work whose `other` class was not counted."""
    global _other_counted
    _other_counted = False


def before_reading(flush: Callable[[], None]) -> None:
    """Have `flush` called before every read, for an adapter that prices its calls later than they run."""
    _flushers.append(flush)


def set_recomputing(recomputing: bool) -> None:
    """Book all matrix work from now on as recomputation, or stop doing so."""
    global _recomputing
    read()  # what is still queued belongs to the old state
    _recomputing = recomputing


def read() -> Tally:
    for flush in _flushers:
        try:
            flush()
        except Exception as error:
            warn_once("flush", f"some work could not be priced and is reported as uncounted: {error!r}")
            record_uncounted("hook_error")
    with _lock:
        _fold()
        return Tally(dict(_work), dict(_uncounted), _other_counted)


def _fold() -> None:
    with _lock:
        # Equal costs are common, so counting them first saves most of the additions.
        for cost, calls in Counter([_queue.popleft() for _ in range(len(_queue))]).items():
            if _recomputing:
                cost = cost._replace(recomputed=cost.matrix)
            before = _work.get(cost.precision) or Cost(cost.precision)
            sums = (old + int(new) * calls for old, new in zip(before[1:], cost[1:], strict=True))
            _work[cost.precision] = Cost(cost.precision, *sums)


def _forget() -> None:
    """A forked child starts from zero: its parent reports what happened before the fork."""
    global _lock
    _lock = threading.RLock()  # another thread may have held it
    _queue.clear()
    _work.clear()
    _uncounted.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
