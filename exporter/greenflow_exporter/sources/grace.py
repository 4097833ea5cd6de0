"""NVIDIA Grace CPUs, from their ACPI power meters.

They nest: the CPU and SysIO rails are inside "Grace", which adds the memory and the regulators' loss, and that is
inside "Module", which adds the GPUs.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from greenflow_exporter.config import Config
from greenflow_exporter.sources import acpi, hwmon
from greenflow_exporter.sources.meter import MAX_WATTS
from greenflow_exporter.sources.reading import Reading

METER = re.compile(r"(Module|Grace|CPU|SysIO) Power Socket (\d+)")


class Grace:
    def __init__(self, sysfs: str) -> None:
        self._sysfs = sysfs

    def read(self) -> Iterator[Reading]:
        for socket, meters in _sockets(self._sysfs).items():
            if meters.keys() & {"Grace", "CPU"}:
                yield from _read_package(f"package-{socket}", meters)
            if "Module" in meters:
                yield _read_module(f"module-{socket}", meters)


def open_source(config: Config) -> Grace | None:
    return Grace(config.sysfs) if _sockets(config.sysfs) else None


def _sockets(sysfs: str) -> dict[str, dict[str, Path]]:
    sockets: dict[str, dict[str, Path]] = defaultdict(dict)
    for folder, description in acpi.power_meters(sysfs).items():
        if match := METER.fullmatch(description):
            sockets[match[2]][match[1]] = folder
    return sockets


def _read_package(device: str, meters: Mapping[str, Path]) -> list[Reading]:
    try:
        watts = {name: _watts(name, meters[name], "cpu") for name in ("Grace", "CPU", "SysIO") if name in meters}
    except OSError as error:
        components = ("cpu", "dram") if "Grace" in meters else ("cpu",)
        return [Reading(component, device, problem=f"{device}: {error}") for component in components]
    rails = watts["CPU"] + watts.get("SysIO", 0.0) if "CPU" in watts else watts["Grace"]
    if "Grace" not in watts:
        return [Reading("cpu", device, watts=rails)]
    # The meters are read one after another, so the rails can exceed the total.
    cpu = min(rails, watts["Grace"])
    return [Reading("cpu", device, watts=cpu), Reading("dram", device, watts=watts["Grace"] - cpu)]


def _read_module(device: str, meters: Mapping[str, Path]) -> Reading:
    try:
        return Reading("platform", device, watts=_watts("Module", meters["Module"], "platform"))
    except OSError as error:
        return Reading("platform", device, problem=f"{device}: {error}")


def _watts(name: str, meter: Path, component: str) -> float:
    """Checked here, because a difference of two impossible figures can look possible."""
    watts = hwmon.micro(meter, "power1_average")
    if not 0 <= watts <= MAX_WATTS[component] or (watts == 0 and name != "SysIO"):
        raise OSError(f"the {name} meter reports an impossible figure")
    return watts
