"""The whole machine's power, from the firmware's ACPI power meter."""

import re
import time
from pathlib import Path

from greenflow_exporter.config import Config
from greenflow_exporter.sources import hwmon
from greenflow_exporter.sources.reading import Reading

DRIVER = "power_meter"
RAIL = re.compile(r"(?i)\bsocket \w+$")  # NVIDIA's firmware has one such meter for each rail of each socket
UNKNOWN_WATTS = 0xFFFFFFFF / 1000
MAX_PAUSE_SECONDS = 3600.0
REMEDY = "add acpi to disabled_sources if this firmware's meter does not work"


class Acpi:
    def __init__(self, sysfs: str) -> None:
        self._sysfs = sysfs
        self._failed: dict[str, tuple[Reading, float, float]] = {}  # with when, and the pause that follows

    def read(self) -> list[Reading]:
        return [self._read(meter) for meter in _meters(self._sysfs)]

    def _read(self, meter: Path) -> Reading:
        name = meter.resolve().name if meter.name == "device" else hwmon.device_name(meter)
        reading, failed_at, pause = self._failed.get(name, (None, 0.0, 0.5))
        if reading and time.monotonic() < failed_at + pause:
            return reading
        try:
            watts = hwmon.micro(meter, "power1_average")
        except OSError as error:
            # The kernel logs several lines for each read that the firmware fails.
            reading = Reading("platform", name, problem=f"cannot read {name}: {error}; {REMEDY}")
            self._failed[name] = reading, time.monotonic(), min(2 * pause, MAX_PAUSE_SECONDS)
            return reading
        self._failed.pop(name, None)
        if watts in (0, UNKNOWN_WATTS):
            return Reading("platform", name, problem=f"{name} does not know the power; {REMEDY}")
        return Reading("platform", name, watts=watts)


def open_source(config: Config) -> Acpi | None:
    return Acpi(config.sysfs) if _meters(config.sysfs) else None


def power_meters(sysfs: str) -> dict[Path, str]:
    """Each meter's folder, with the firmware's description of it."""
    chips = hwmon.chips(sysfs, DRIVER)
    folders = [chip / "device" if (chip / "device/power1_average").exists() else chip for chip in chips]
    return {folder: hwmon.text(folder / "power1_oem_info") for folder in folders}


def _meters(sysfs: str) -> list[Path]:
    return [
        folder
        for folder, description in power_meters(sysfs).items()
        if not RAIL.search(description) and hwmon.text(folder / "power1_is_battery") != "1"
    ]
