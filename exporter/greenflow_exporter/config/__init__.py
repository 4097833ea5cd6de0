"""Every setting, with its default, its parser and the line that documents it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from greenflow_exporter.accounting.values import Caps
from greenflow_exporter.carbon import tables
from greenflow_exporter.config import values
from greenflow_exporter.config.values import Address, boolean, count, number, text

LISTEN = Address("127.0.0.1", 19430)


def setting(default: Any, parse: values.Parser, help: str, *, may_be_empty: bool = False) -> Any:
    """An empty value means the default, unless `may_be_empty` gives it a meaning of its own."""
    return field(default=default, metadata={"parse": parse, "help": help, "may_be_empty": may_be_empty})


def _grid(value: Any) -> str:
    grid = text(value)
    if grid.lower() == "auto":
        return "auto"
    tables.look_up(grid)
    return grid


@dataclass(frozen=True)
class Config:
    listen: Address = setting(LISTEN, values.address, "Where to serve HTTP, as `HOST:PORT`.")  # noqa: RUF009
    socket: str | None = setting(
        None,
        text,
        "The hook socket. Unset, it is `/run/greenflow/hook.sock`, or `$XDG_RUNTIME_DIR/greenflow/hook.sock` where "
        'that cannot be made. `""` turns it off.',
        may_be_empty=True,
    )
    interval: float = setting(5.0, number(0.1, 60, "s"), "Seconds between samples, 0.1 to 60.")
    grid: str | None = setting(
        None,
        _grid,
        "A country (`DE`), a subdivision (`US-CA`), a cloud region (`aws:us-east-1`), g/kWh (`350`), or `auto` for "
        "the Kubernetes node's region. Unset, it is the world average.",
    )
    pue: float = setting(1.0, number(1, 5), "The building's power usage effectiveness. It scales CO2, not energy.")
    sysfs: str = setting("/sys", text, "The host's `/sys`, with its cgroup tree.")
    procfs: str = setting("/proc", text, "The host's `/proc`.")
    passwd: str | None = setting(
        None,
        text,
        'A passwd file with the host\'s user names. Unset, the system is asked; `""` gives `user:UID`.',
        may_be_empty=True,
    )

    cpu_tdp_watts: float | None = setting(None, number(1, 1000), "The CPU model's peak power per socket.")
    cpu_watts_per_thread: float | None = setting(None, number(0.1, 100), "The same per hardware thread, for guests.")
    cpu_idle_watts: float | None = setting(None, number(0, 10_000), "Idle power of all CPUs together.")
    dram_watts_per_gb: float = setting(0.85, number(0, 10), "The DRAM model's power at full load.")
    dram_idle_watts: float | None = setting(None, number(0, 10_000), "Idle power of all DRAM together.")
    nvidia: bool = setting(True, boolean, "Read NVIDIA GPUs, where the driver is installed.")
    peaks: Mapping[str, Mapping[str, float]] | None = setting(
        None,
        values.peaks,
        "FLOP/s by precision, and `bytes_per_second`, for `cpu` (all sockets together) or an accelerator's model "
        "name: `{cpu: {fp32: 2e11, bytes_per_second: 3e10}}`.",
    )

    container_logs: str = setting("/var/log/containers", text, "The folder whose file names give pods' names.")
    kubernetes_api: bool = setting(False, boolean, "Ask the Kubernetes API for pods' experiments and the region.")
    node_name: str | None = setting(None, text, "This node's name in Kubernetes.")

    tls_cert_file: str | None = setting(None, text, "Serve HTTPS with this PEM certificate, read again if it changes.")
    tls_key_file: str | None = setting(None, text, "Its key.")
    tls_client_ca_file: str | None = setting(None, text, "Require a client certificate from this CA, but for probes.")

    max_processes: int = setting(Caps.processes, count(0, 100_000), "How many processes are listed.")
    max_workloads: int = setting(Caps.workloads, count(0, 100_000), "Workloads beyond this many go to `_other`.")
    max_experiments: int = setting(Caps.experiments, count(0, 100_000), "The same for experiments.")
    max_tenants: int = setting(Caps.tenants, count(1, 100_000), "The same for tenants.")

    @property
    def caps(self) -> Caps:
        return Caps(self.max_processes, self.max_workloads, self.max_experiments, self.max_tenants)

    def conflict(self) -> str:
        """Why these settings cannot be used together, or nothing."""
        if bool(self.tls_cert_file) != bool(self.tls_key_file) or (self.tls_client_ca_file and not self.tls_key_file):
            return "TLS needs both tls_cert_file and tls_key_file; set both"
        if self.cpu_tdp_watts and self.cpu_watts_per_thread:
            return "cpu_tdp_watts and cpu_watts_per_thread both give the CPU's peak power; keep one"
        if self.grid == "auto" and not self.kubernetes_api:
            return "grid `auto` is the Kubernetes node's region; set kubernetes_api to true, or name a grid"
        if self.kubernetes_api and not self.node_name:
            return "kubernetes_api needs node_name; set GREENFLOW_NODE_NAME from the pod's spec.nodeName"
        return ""
