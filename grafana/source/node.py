"""One node: its devices, workloads and processes."""

from . import panels as p

THIS = f'{p.IN_CLUSTER}, node="$node"'


def raw(name):
    return f"greenflow_{name}{{{THIS}}}"


def rate(name, window="$__rate_interval"):
    return f"rate({raw(name)}[{window}])"


POWER = f"sum({raw('device_power_watts')})"


def figures():
    yield p.figure("Power", "All devices over the last sample, idle included and PUE left out.", POWER, p.WATTS)
    yield p.figure(
        "CO2 rate",
        "Over the last sample, with idle and PUE.",
        f"sum({raw('node_co2_grams_per_second')}) * 3600",
        p.GRAMS_PER_HOUR,
    )
    intensity = f"avg({raw('carbon_intensity_grams_per_kwh')})"
    yield p.figure("Grid intensity", "The CO2 per kWh that this node applies now.", intensity, p.GRAMS_PER_KWH)
    pue = f"avg({raw('pue_ratio')})"
    yield p.figure("PUE", "The building's overhead. It multiplies CO2, and not energy.", pue, p.COUNT)
    yield p.figure(
        "Sources down",
        "Sensors that exist on this node and give no reading.",
        f"sum(1 - {raw('source_up')}) or {POWER} * 0",
        p.COUNT,
        p.ANY_IS_BAD,
    )
    yield p.modelled_figure(p.modelled("greenflow_device_power_watts", THIS), "this node's power")


def short_names(promql):
    """A GPU is named by its UUID, of which the start is enough to tell it from its neighbours."""
    return f'label_replace({promql}, "device", "$1", "device", "GPU-(.{{8}})-.*")'


def graphs():
    yield p.graph(
        "Power by workload",
        "The stack adds up to the devices' power. Unattributed is work whose owner is not known.",
        {
            "idle": f"sum({rate('node_idle_energy_joules_total')})",
            "unattributed": f"sum({rate('node_unattributed_energy_joules_total')})",
            "{{workload}}": p.largest(rate("workload_energy_joules_total"), "workload"),
        },
        p.WATTS,
        stacked=True,
        colours={"idle": "#6e7079", "unattributed": "#c7c9d1"},
    )
    yield p.graph(
        "Power by device",
        "The source 'model' is an estimate from CPU time. Every other source is a sensor.",
        {"{{component}} {{device}} ({{source}})": short_names(raw("device_power_watts"))},
        p.WATTS,
        stacked=True,
    )
    processes = f'label_join({raw("process_power_watts")}, "process", " ", "comm", "pid")'
    yield p.graph(
        "Power by process",
        "The ten largest processes. Those too short to be seen count only in their workload.",
        {"{{process}}": p.largest(processes, "process")},
        p.WATTS,
        width=8,
    )
    yield p.graph(
        "Device utilisation",
        "Busy time of each CPU, and of each accelerator that reports it.",
        {"{{component}} {{device}}": short_names(f'greenflow_device_utilization_ratio{{{THIS}, component!="dram"}}')},
        p.RATIO,
        width=8,
    ).max(1)
    wall = p.wall_power(THIS)
    yield p.graph(
        "Wall power and devices",
        "The wall is an ACPI or Redfish meter. The gap (fans, disks, network, supply losses) is not booked.",
        {"wall": f"sum({wall})", "devices": f"{POWER} and sum({wall})"},
        p.WATTS,
        width=8,
        missing="No wall meter",
    )


def tables():
    flops = f'rate(greenflow_workload_flops_total{{{THIS}, op_class="matrix"}}[5m])'
    yield p.listing(
        "Workloads",
        "Power and matrix FLOP/s are over 5 minutes. Energy and CO2 are since this exporter first saw the workload.",
        ["tenant", "workload"],
        [
            p.Column("Power", rate("workload_energy_joules_total", "5m"), p.WATTS),
            p.Column("FLOP/s", flops, p.FLOPS_PER_SECOND),
            p.Column("Energy", raw("workload_energy_joules_total") + " / 3600", p.WATT_HOURS),
            p.Column("CO2", raw("workload_co2_grams_total"), p.GRAMS),
        ],
        {"tenant": p.link("experiment", tenant="Tenant")},
    )
    yield p.listing(
        "Processes",
        "Power and FLOP/s (matrix and other) are over the last sample. An ended process stays for 5 minutes.",
        ["workload", "comm", "pid"],
        [
            p.Column("Power", raw("process_power_watts"), p.WATTS),
            p.Column("All FLOP/s", raw("process_flops_per_second"), p.FLOPS_PER_SECOND),
            p.Column("Energy", raw("process_energy_joules_total") + " / 3600", p.WATT_HOURS),
        ],
    )


def build():
    node = p.choose("node", f"greenflow_start_time_seconds{{{p.IN_CLUSTER}}}")
    description = "One node's devices, and the workloads and processes that they work for."
    return p.page("node", "Node and processes", description, [node], [*figures(), *graphs(), *tables()], "now-1h")
