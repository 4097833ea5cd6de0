"""Devices' peak FLOP/s and memory bandwidth, for MFU, HFU and the roofline."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from greenflow_exporter import calibration
from greenflow_exporter.calibration import BANDWIDTH
from greenflow_exporter.config import Config
from greenflow_exporter.host.hardware import Hardware

# Dense TFLOP/s (without sparsity) and GB/s, under the whole names that the drivers report.
_COLUMNS = ("fp32", "tf32", "fp16", "bf16", "fp8", "fp4")
_ACCELERATORS: dict[tuple[str, ...], tuple[tuple[float, ...], float]] = {
    ("Tesla V100-SXM2-16GB", "Tesla V100-SXM2-32GB"): ((15.7, 0, 125), 900),
    ("Tesla T4",): ((8.1, 0, 65), 300),
    ("NVIDIA A10",): ((31.2, 62.5, 125, 125), 600),
    ("NVIDIA A100-SXM4-40GB", "NVIDIA A100-PCIE-40GB"): ((19.5, 156, 312, 312), 1555),
    ("NVIDIA A100 80GB PCIe",): ((19.5, 156, 312, 312), 1935),
    ("NVIDIA A100-SXM4-80GB",): ((19.5, 156, 312, 312), 2039),
    ("NVIDIA L4",): ((30.3, 60, 121, 121, 242), 300),
    ("NVIDIA L40S",): ((91.6, 183, 362, 362, 733), 864),
    ("NVIDIA H100 PCIe",): ((51, 378, 756, 756, 1513), 2000),
    ("NVIDIA H100 80GB HBM3",): ((67, 494.5, 989, 989, 1979), 3350),
    ("NVIDIA H200",): ((67, 494.5, 989, 989, 1979), 4800),
    ("NVIDIA B200",): ((80, 1125, 2250, 2250, 4500, 9000), 8000),
    ("AMD Instinct MI300X", "AMD Instinct MI300X OAM"): ((163.4, 653.7, 1307, 1307, 2610), 5300),
}

FMA_UNITS = 2
_VECTOR_BITS = (("avx512f", 512), ("avx2", 256), ("asimd", 128))
# These generations take AVX-512 instructions, but run them on 256-bit units.
_HALF_WIDTH_FAMILIES = (("AuthenticAMD", "25"),)


@dataclass(frozen=True)
class Peak:
    flops_per_second: Mapping[str, float] = field(default_factory=dict)  # by precision
    bytes_per_second: float | None = None
    basis: str = ""  # table, formula, calibrated or configured


class Peaks:
    def __init__(self, hardware: Hardware, config: Config) -> None:
        self._configured = {name.casefold(): figures for name, figures in (config.peaks or {}).items()}
        calibrated = _overridden(_cpu_formula(hardware), calibration.saved(hardware), "calibrated")
        self._cpu = _overridden(calibrated, self._configured.get("cpu"), "configured")

    def of_cpu(self, sockets: int) -> Peak:
        """One socket's part."""
        flops = {precision: peak / sockets for precision, peak in self._cpu.flops_per_second.items()}
        return Peak(flops, self._cpu.bytes_per_second and self._cpu.bytes_per_second / sockets, self._cpu.basis)

    def of_accelerator(self, model: str) -> Peak:
        """An unknown device has no peak: no MFU is better than a guess."""
        peak = Peak()
        for names, (teraflops, gigabytes) in _ACCELERATORS.items():
            if model in names:
                flops = {name: value * 1e12 for name, value in zip(_COLUMNS, teraflops, strict=False) if value}
                peak = Peak(flops, gigabytes * 1e9, "table")
        return _overridden(peak, self._configured.get(model.casefold()), "configured")


def _cpu_formula(hardware: Hardware) -> Peak:
    """Cores x clock x lanes x FMA units x 2."""
    bits = next((bits for flag, bits in _VECTOR_BITS if flag in hardware.flags), None)
    if not bits or not hardware.clock_hertz:
        return Peak()
    if hardware.signature[:2] in _HALF_WIDTH_FAMILIES:
        bits = min(bits, 256)
    per_lane = hardware.cores * hardware.clock_hertz * FMA_UNITS * 2
    return Peak({"fp32": per_lane * bits / 32, "fp64": per_lane * bits / 64}, None, "formula")


def _overridden(peak: Peak, figures: Mapping[str, float] | None, basis: str) -> Peak:
    if not figures:
        return peak
    flops = {name: value for name, value in figures.items() if name != BANDWIDTH}
    bandwidth = figures.get(BANDWIDTH, peak.bytes_per_second)
    return Peak({**peak.flops_per_second, **flops}, bandwidth, basis if flops else peak.basis)
