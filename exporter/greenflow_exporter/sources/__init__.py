"""One module per way of reading energy. Each has `open_source(config)`, which returns None without the hardware."""

import importlib
from collections.abc import Callable
from functools import partial

from greenflow_exporter.config import Config
from greenflow_exporter.sources.background import BackgroundMeter
from greenflow_exporter.sources.meter import Meter
from greenflow_exporter.sources.reading import Source


def meters(config: Config, clock: Callable[[], float]) -> list[Meter | BackgroundMeter]:
    """In the order of collection. RAPL cannot hang and comes last, so that it is read together with CPU time."""
    max_gap_seconds = 3 * config.interval + 10

    def meter(name: str) -> Meter:
        return Meter(name, partial(_open, name, config), clock, max_gap_seconds)

    slow = ["nvml"] if config.nvidia else []
    return [*(BackgroundMeter(meter(name), config.interval) for name in slow), meter("rapl")]


def _open(name: str, config: Config) -> Source | None:
    source: Source | None = importlib.import_module(f"{__name__}.{name}").open_source(config)
    return source
