"""Completes a sample's measurements: the model where a sensor is missing, and each device's idle power."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from greenflow_exporter.accounting import model
from greenflow_exporter.accounting.idle import IdleEstimate
from greenflow_exporter.accounting.model import Line
from greenflow_exporter.accounting.values import ACCELERATORS, Activity, DeviceId, Measurement

# Until an accelerator is seen idle. It only moves energy between the holders of one device.
ACCELERATOR_IDLE_FRACTION = 0.15


@dataclass(frozen=True)
class Draw:
    """A measurement, and how much of it is idle power."""

    measurement: Measurement
    utilization: float | None
    idle_watts: float
    idle_basis: str

    @property
    def idle_joules(self) -> float:
        return min(self.measurement.joules, self.idle_watts * self.measurement.seconds)


class Devices:
    def __init__(self, lines: Mapping[str, Line]) -> None:
        self._lines = lines
        self._sensed: dict[str, set[str]] = defaultdict(set)
        self._idle: dict[DeviceId, IdleEstimate] = defaultdict(IdleEstimate)

    def forget(self, components: Iterable[str]) -> None:
        """Another source has taken these over, so the model must not stand in for the old one's devices."""
        for component in components:
            self._sensed.pop(component, None)

    def draws(
        self,
        measurements: Sequence[Measurement],
        present: Iterable[DeviceId],
        activity: Activity,
        seconds: float,
        now: float,
    ) -> list[Draw]:
        """`present` also names the devices that have a sensor and gave no measurement."""
        for component, name in present:
            self._sensed[component].add(name)
        measured = {measurement.id for measurement in measurements}
        # Not capped at 1: in a short sample the clocks' steps can exceed it, and a CPU second must keep its price.
        load = activity.divisor_seconds / (seconds * activity.cpus)
        draws = []
        for component, line in self._lines.items():
            names = sorted(self._sensed[component]) or line.devices
            part = line.part(len(names))
            draws += [
                self._draw(each, part, load, now, activity.cpus) for each in measurements if each.component == component
            ]
            for modelled in model.fill_in(component, line, names, measured, load, seconds):
                basis = "configured" if line.idle_configured else "model"
                draws.append(Draw(modelled, min(1.0, load), part.idle_watts, basis))
        for each in measurements:
            if each.component in ACCELERATORS:
                limit = each.limit_watts or 0.0
                draws.append(self._draw(each, Line(limit * ACCELERATOR_IDLE_FRACTION, limit), _load(each), now))
        return draws

    def _draw(self, measurement: Measurement, line: Line, load: float | None, now: float, cpus: int = 1) -> Draw:
        estimate = self._idle[measurement.id]
        if load is not None:
            estimate.observe(measurement.watts, load, measurement.seconds, now, cpus)
        elif not measurement.holders:
            estimate.observe(measurement.watts, 0.0, measurement.seconds, now)
        idle = estimate.estimate(line)
        return Draw(measurement, load and min(1.0, load), min(idle.watts, measurement.watts), idle.basis)


def _load(accelerator: Measurement) -> float | None:
    """The device's own figure covers only its last moment, so the holders' may know better."""
    of_holders = [holder.utilization for holder in accelerator.holders if holder.utilization is not None]
    return max(accelerator.utilization or 0.0, sum(of_holders)) if of_holders else accelerator.utilization
