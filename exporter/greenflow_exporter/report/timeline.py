"""Power over time, in bounded memory however long the run."""

from collections.abc import Mapping
from itertools import pairwise

from greenflow_exporter.report.format import Power

MAX_POINTS = 600
MIN_SPACING_SECONDS = 0.05


class Timeline:
    """Keeps energy totals, not watts, so that thinning them out loses no joule."""

    def __init__(self) -> None:
        self._points: list[tuple[float, Mapping[str, float]]] = [(0.0, {})]
        self._latest = self._points[0]
        self._spacing_seconds = MIN_SPACING_SECONDS

    def add(self, seconds: float, joules_so_far: Mapping[str, float]) -> None:
        self._latest = seconds, joules_so_far
        if seconds - self._points[-1][0] >= self._spacing_seconds:
            self._points.append(self._latest)
        if len(self._points) > MAX_POINTS:
            self._points = self._points[::2]
            self._spacing_seconds = 0.9 * seconds / len(self._points)

    def power(self) -> Power:
        # The very latest period may be a sliver, whose watts would be noise, so it joins the one before.
        points = [*(self._points[:-1] or self._points), self._latest] if self._latest[0] else []
        watts = {
            component: [
                float(f"{max(0.0, after.get(component, 0.0) - before.get(component, 0.0)) / (end - start):.5g}")
                for (start, before), (end, after) in pairwise(points)
            ]
            for component in self._latest[1]
        }
        return Power([round(seconds, 3) for seconds, _ in points[1:]], watts)
