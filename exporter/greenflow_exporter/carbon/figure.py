"""A live figure, as a provider gives it and as one exporter hands it to another."""

import re
import time
from datetime import datetime, timezone

import msgspec

from greenflow_exporter.grids import MAX_GRAMS_PER_KWH
from greenflow_exporter.remote.client import Failure

MAX_LAG_SECONDS = 3 * 3600


class Figure(msgspec.Struct, frozen=True):
    grams_per_kwh: float
    zone: str
    provider: str
    origin: str
    valid_seconds: float | None = None  # from now, where the giver limits it
    grid: str = ""  # the `grid` of the exporter that hands it on

    def __post_init__(self) -> None:
        if not 0 <= self.grams_per_kwh <= MAX_GRAMS_PER_KWH:
            raise Failure(f"its figure is outside 0 to {MAX_GRAMS_PER_KWH} g/kWh")


def require_recent(start: str | None) -> None:
    """A provider whose own feed has stopped goes on serving its last figure. Both give UTC, one without seconds."""
    if match := re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d", start or ""):
        lag_seconds = time.time() - datetime.fromisoformat(match[0]).replace(tzinfo=timezone.utc).timestamp()
        if lag_seconds > MAX_LAG_SECONDS:
            raise Failure(f"its latest figure is over {MAX_LAG_SECONDS // 3600} hours old, by this host's clock")
