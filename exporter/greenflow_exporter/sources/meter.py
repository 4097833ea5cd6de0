"""Turns a source's raw readings into energy per interval, and keeps its failures and nonsense out of the books."""

import itertools
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from greenflow_exporter.accounting.values import SHARED_COMPONENTS, DeviceId, Holder, Measurement
from greenflow_exporter.sources.reading import Reading, Source

# No device draws more, so anything above is a reset counter or a firmware's "unknown".
MAX_WATTS = {"cpu": 1000.0, "dram": 1000.0, "gpu": 5000.0, "npu": 5000.0, "platform": 60_000.0}
UPDATE_SECONDS = 0.2  # some counters move in steps this far apart
STANDSTILL_SECONDS = 0.05
MIN_SUSPEND_SECONDS = 1.0
MAX_DEVICES = 256
MAX_HOLDERS = 4096
MAX_NAME = 128
MAX_PROBLEM = 500


@dataclass(frozen=True)
class Metered:
    """What one source gave in one sample."""

    source: str
    measurements: Sequence[Measurement] = ()
    devices: Mapping[DeviceId, str] = field(default_factory=dict)  # each with its problem, or ""
    problem: str = ""  # of the source as a whole
    skipped_intervals: int = 0  # since the exporter started
    waiting: bool = False  # its answer is on its way, and will come with a later sample

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.problem, *self.devices.values()))))


class _Baseline(NamedTuple):
    at: float
    joules: float | None
    watts: float | None


class _Unusable(Exception):
    """The device's reading cannot be believed."""


class Meter:
    """Reads one source on the caller's thread."""

    def __init__(
        self, name: str, open_source: Callable[[], Source | None], clock: Callable[[], float], max_gap_seconds: float
    ) -> None:
        """`open_source` returns None where the host has no such hardware."""
        self.name = name
        self.absent = False
        self._open = open_source
        self._clock = clock
        self._max_gap_seconds = max_gap_seconds
        self._source: Source | None = None
        self._baselines: dict[DeviceId, _Baseline] = {}
        self._named: set[DeviceId] = set()
        self._skipped = 0
        self._suspended_seconds = _suspended_seconds()

    def begin(self) -> None:
        """Nothing to start ahead: `collect` reads."""

    def collect(self) -> Metered | None:
        if self.absent:
            return None
        try:
            self._source = self._source or self._open()
            if self._source is None:
                self.absent = True
                return None
            return self._measure(list(itertools.islice(self._source.read(), MAX_DEVICES)))
        except BaseException as error:  # a plug-in may call sys.exit
            if not isinstance(error, Exception) and threading.current_thread() is threading.main_thread():
                raise  # here it is a signal that stops the exporter
            self.forget()
            return Metered(self.name, problem=_text(error, MAX_PROBLEM) or repr(error), skipped_intervals=self._skipped)

    def forget(self, components: Collection[str] = MAX_WATTS) -> None:
        """Make the next reading of these components a new baseline."""
        self._baselines = {id: baseline for id, baseline in self._baselines.items() if id[0] not in components}

    def _measure(self, readings: Sequence[Reading]) -> Metered:
        now = self._clock()
        earlier, self._suspended_seconds = self._suspended_seconds, _suspended_seconds()
        if self._suspended_seconds - earlier > MIN_SUSPEND_SECONDS:
            # Counters run on or reset while the machine sleeps, and neither is the work of whoever runs next.
            self._skipped += len(self._baselines)
            self.forget()
        before, self._baselines = self._baselines, {}
        devices = {id: f"{id[1]} is no longer listed" for id in before}
        measurements = []
        for id, reading in {self._identify(reading): reading for reading in readings}.items():
            devices[id] = ""
            try:
                after = self._baselines[id] = _baseline(reading, now)
                if id in before and (joules := self._joules(reading, before[id], after)) is not None:
                    measurements.append(self._measurement(id, reading, joules, now - before[id].at))
            except _Unusable as error:
                devices[id] = str(error)
        problem = "" if devices else "it lists no device"
        return Metered(self.name, measurements, devices, problem, self._skipped)

    def _identify(self, reading: Reading) -> DeviceId:
        if reading.component not in MAX_WATTS:
            raise ValueError(f"the component {reading.component!r} is none of {', '.join(MAX_WATTS)}")
        id = reading.component, _text(reading.device)
        if id not in self._named and len(self._named) >= MAX_DEVICES:
            raise ValueError(f"it has named over {MAX_DEVICES} devices; a device must keep its name")
        self._named.add(id)
        return id

    def _joules(self, reading: Reading, before: _Baseline, after: _Baseline) -> float | None:
        """The energy between two readings, or None where it cannot be known."""
        seconds, max_watts = after.at - before.at, MAX_WATTS[reading.component]
        joules = None
        if before.joules is not None and after.joules is not None:
            joules = after.joules - before.joules
            if wrap := _number(reading.wrap_joules, 1e18):
                # After a long stall there is no telling how often it wrapped.
                joules = joules % wrap if seconds * max_watts < wrap else None
            if joules == 0 and reading.component in SHARED_COMPONENTS and seconds > STANDSTILL_SECONDS:
                raise _Unusable(f"the energy counter of {reading.device} stands still, as in some virtual machines")
        elif before.watts is not None and after.watts is not None and seconds <= self._max_gap_seconds:
            joules = (before.watts + after.watts) / 2 * seconds
        if joules is None or seconds <= 0 or not 0 <= joules <= max_watts * (seconds + UPDATE_SECONDS):
            self._skipped += 1
            return None
        return joules

    def _measurement(self, id: DeviceId, reading: Reading, joules: float, seconds: float) -> Measurement:
        holders = [
            Holder(
                int(holder.pid),
                _number(holder.utilization, 1.0),
                _number(holder.memory_bytes, 1e15),
                _number(holder.fraction, 1.0),
            )
            for holder in itertools.islice(reading.holders, MAX_HOLDERS)
        ]
        utilization, limit = _number(reading.utilization, 1.0), _number(reading.limit_watts, MAX_WATTS[id[0]])
        return Measurement(*id, self.name, joules, seconds, _text(reading.model), utilization, limit, holders)


def _suspended_seconds() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic() if sys.platform == "linux" else 0.0


def _baseline(reading: Reading, now: float) -> _Baseline:
    baseline = _Baseline(now, _number(reading.joules, 1e13), _number(reading.watts, MAX_WATTS[reading.component]))
    if baseline.joules is None and baseline.watts is None:
        given = reading.watts if reading.joules is None else reading.joules
        nonsense = "reports no power" if given is None else "reports an impossible figure"
        raise _Unusable(_text(reading.problem or f"{reading.device} {nonsense}", MAX_PROBLEM))
    return baseline


def _number(value: float | None, most: float) -> float | None:
    """The value if it is possible. NaN fails both comparisons."""
    return float(value) if value is not None and 0 <= value <= most else None


def _text(value: object, most: int = MAX_NAME) -> str:
    return str(value)[:most].encode(errors="replace").decode()
