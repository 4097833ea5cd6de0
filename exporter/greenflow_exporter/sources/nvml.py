"""NVIDIA GPUs, through NVML."""

import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pynvml

from greenflow_exporter.accounting.values import Holder
from greenflow_exporter.config import Config
from greenflow_exporter.sources.reading import Reading

# These end the reading of a GPU. Any other error costs only the figure that was asked for.
LOST = (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED, pynvml.NVML_ERROR_UNINITIALIZED)
REOPEN_SECONDS = 10.0
UNKNOWN_HOLDER = Holder(0)
# On a GH200 the energy counter covers the Grace CPU too, while the power reading is the GPU's alone.
SUPERCHIP = re.compile(r"\bG[HB]\d+\b")


class Nvml:
    def __init__(self) -> None:
        self._uuids: dict[int, str] = {}  # by index, for a GPU that can no longer say
        self._sampled_until: dict[str, int] = {}
        self._opened_us = time.time_ns() // 1000
        self._reopen_at: float | None = None

    def read(self) -> list[Reading]:
        if self._reopen_at is not None and time.monotonic() >= self._reopen_at:
            # A GPU that was reset is seen again only by a new NVML session.
            _ask(pynvml.nvmlShutdown, lost=())
            pynvml.nvmlInit()
            self._reopen_at = None
        return [self._read(index) for index in range(pynvml.nvmlDeviceGetCount())]

    def _read(self, index: int) -> Reading:
        try:
            gpu = pynvml.nvmlDeviceGetHandleByIndex(index)
            uuid = self._uuids[index] = pynvml.nvmlDeviceGetUUID(gpu)
            rates = _ask(pynvml.nvmlDeviceGetUtilizationRates, gpu)
            model = _ask(pynvml.nvmlDeviceGetName, gpu) or ""
            millijoules = None if SUPERCHIP.search(model) else _ask(pynvml.nvmlDeviceGetTotalEnergyConsumption, gpu)
            return Reading(
                "gpu",
                uuid,
                joules=_milli(millijoules),
                watts=_milli(_ask(pynvml.nvmlDeviceGetPowerUsage, gpu)),
                model=model,
                utilization=rates and rates.gpu / 100,
                limit_watts=_milli(_ask(pynvml.nvmlDeviceGetEnforcedPowerLimit, gpu)),
                holders=_mig_holders(gpu) if _mig_enabled(gpu) else self._holders(gpu, uuid),
                problem=f"{uuid} reports neither energy nor power, so it is unmeasured",
            )
        except pynvml.NVMLError as error:
            if error.value in LOST:
                self._reopen_at = self._reopen_at or time.monotonic() + REOPEN_SECONDS
            name = self._uuids.get(index, f"index-{index}")
            return Reading("gpu", name, problem=f"{name}: {error}; check it with nvidia-smi")

    def _holders(self, gpu: Any, uuid: str) -> list[Holder]:
        holders = _running(gpu)
        # The driver stamps its samples with the wall clock, which may have been set back.
        since_us = min(self._sampled_until.get(uuid, self._opened_us), time.time_ns() // 1000)
        try:
            samples = pynvml.nvmlDeviceGetProcessUtilization(gpu, since_us)
        except pynvml.NVMLError as error:
            if error.value != pynvml.NVML_ERROR_NOT_FOUND:  # which only means that nothing ran
                return list(holders.values())
            samples = []
        samples = [sample for sample in samples if sample.pid and sample.smUtil <= 100]  # drivers emit junk entries
        if samples:
            self._sampled_until[uuid] = max(sample.timeStamp for sample in samples)
        # A process is left out of the periods in which it was idle, so all are averaged over the same number.
        periods = max(Counter(sample.pid for sample in samples).values(), default=1)
        busy: Counter[int] = Counter()
        for sample in samples:
            busy[sample.pid] += sample.smUtil
        clients = {each.pid for each in _ask(pynvml.nvmlDeviceGetMPSComputeRunningProcesses, gpu) or ()}
        if clients and not clients & busy.keys():  # the driver books MPS clients' work to their server
            return list(holders.values())
        return [
            replace(holders.get(pid) or Holder(pid), utilization=busy[pid] / periods / 100)
            for pid in {*holders, *+busy}
        ]


def open_source(config: Config) -> Nvml | None:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            return None
        raise OSError(f"NVML does not start ({error}); check nvidia-smi, or add nvml to disabled_sources") from error
    return Nvml()


def _running(device: Any) -> dict[int, Holder]:
    compute = _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, device)
    if compute is None:  # not being told who holds it does not make it idle
        return {UNKNOWN_HOLDER.pid: UNKNOWN_HOLDER}
    graphics = _ask(pynvml.nvmlDeviceGetGraphicsRunningProcesses, device) or []
    mps = _ask(pynvml.nvmlDeviceGetMPSComputeRunningProcesses, device) or []
    return {each.pid: Holder(each.pid, memory_bytes=each.usedGpuMemory) for each in (*graphics, *mps, *compute)}


def _mig_enabled(gpu: Any) -> bool:
    mode = _ask(pynvml.nvmlDeviceGetMigMode, gpu)
    return bool(mode and mode[0] == pynvml.NVML_DEVICE_MIG_ENABLE)


def _mig_holders(gpu: Any) -> list[Holder]:
    """MIG gives no utilisation, so each process stands for its part of its instance's compute slices."""
    slices = pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu)
    holders = []
    for index in range(slices):
        try:
            instance = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, index)
        except pynvml.NVMLError as error:
            if error.value != pynvml.NVML_ERROR_NOT_FOUND:  # which only means that the place is empty
                holders.append(replace(UNKNOWN_HOLDER, fraction=1 / slices))
            continue
        running = _running(instance).values()
        attributes = _ask(pynvml.nvmlDeviceGetAttributes, instance)
        for holder in running:
            fraction = attributes and attributes.computeInstanceSliceCount / slices / len(running)
            holders.append(replace(holder, fraction=fraction))
    return holders


def _ask(function: Callable[..., Any], *arguments: Any, lost: tuple[int, ...] = LOST) -> Any:
    try:
        return function(*arguments)
    except pynvml.NVMLLibraryMismatchError:  # the driver lacks this function; it is no NVMLError
        return None
    except pynvml.NVMLError as error:
        if error.value in lost:
            raise
        return None


def _milli(value: int | None) -> float | None:
    return None if value is None else value / 1000
