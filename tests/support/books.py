"""The first rule of the books, as assertions on scrapes."""

from pytest import approx

COMPONENTS = ("cpu", "dram", "gpu", "npu")


def assert_balanced(scrape):
    """Per component, devices = tenants + idle + unattributed, and nothing is negative or repeated."""
    for component in COMPONENTS:
        parts = ("tenant_energy", "node_idle_energy", "node_unattributed_energy")
        booked = sum(scrape.sum(f"{part}_joules_total", component=component) for part in parts)
        assert booked == approx(scrape.sum("device_energy_joules_total", component=component), rel=1e-9, abs=1e-9)
    assert [sample for sample in scrape.samples if not 0 <= sample.value < float("inf")] == []
    assert len(by_series(scrape)) == len(scrape.samples)


def assert_nothing_fell(before, after):
    now = by_series(after)
    for series, value in by_series(before).items():
        if series[0].endswith("_total") and series in now:
            assert now[series] >= value, series


def by_series(scrape):
    return {(sample.name, *sorted(sample.labels.items())): sample.value for sample in scrape.samples}
