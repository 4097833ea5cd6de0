import subprocess

import pytest

from greenflow_exporter.config import Config
from greenflow_exporter.config.load import load
from greenflow_exporter.errors import UserError
from greenflow_exporter.grids import look_up
from greenflow_exporter.tables import rows
from tests.support.servers import GREENFLOW

CLEAN = "grid: NO\npue: 1.25\ninterval: 10\n"


def from_file(tmp_path, content, flags=None, **environ):
    path = tmp_path / "greenflow.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load(flags or {}, str(path), environ)


def test_a_flag_beats_the_environment_which_beats_the_file(tmp_path):
    environ = {"GREENFLOW_PUE": "1.5", "GREENFLOW_GRID": "FR", "GREENFLOW_PORT": "tcp://10.0.0.1:19430"}
    config = from_file(tmp_path, CLEAN, {"grid": "DE", "pue": None}, **environ)
    assert config == Config(grid="DE", pue=1.5, interval=10)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.upper(),
        '---\n# mine\n"grid": \'NO\'\n\npue: "1.25"  # measured\ninterval: 10s\nsocket:\n',
        '{"grid": "NO", "pue": 1.25, "interval": 10.0}',
    ],
)
def test_a_file_as_people_save_it(tmp_path, content):
    assert from_file(tmp_path, content) == Config(grid="NO", pue=1.25, interval=10)


@pytest.mark.parametrize("content", ["", "\n", "# nothing yet\n", "---\n", "\ufeff"])
def test_an_empty_file_is_the_defaults_and_says_so(tmp_path, content, caplog):
    assert from_file(tmp_path, content) == Config()
    assert "holds no settings" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("pue: 1\nintervall: 5", "line 2: unknown key 'intervall'; did you mean interval?"),
        ("pue: 1,2", "pue: '1,2' has a comma; write decimals with a point"),
        ("pue: 0.9", "use 1 to 5"),
        ("pue: nan", "use 1 to 5"),
        ("pue: 1.1\nPUE: 1.2", "pue is set twice"),
        ("pue:1.2", "a space after the colon"),
        ("pue: [1, 2]", "a single value"),
        ("pue: 1\n\tgrid: DE", "line 2.*spaces"),
        ("max_processes: 1.000", "not a whole number"),
        ("grid: Germny", "did you mean Germany?"),
        ("grid: eu-west-1", "aws:eu-west-1 or alibaba:eu-west-1"),
        ("grid: aws:us-est-1", "did you mean aws:us-.*st-1"),
        ("grid: sa-east1", "no known grid"),
        ("grid: 0.35", "looks like kg/kWh"),
        ("grid: auto", "set kubernetes_api"),
        ("listen: 19430", "HOST:PORT"),
        ("kubernetes_api: maybe", "neither true nor false"),
        ("tls_cert_file: a.pem", "tls_key_file"),
        ("peaks: {cpu: {fp23: 1e12}}", "fp23.*did you mean fp32"),
        ("grid: Côte".encode("cp1252"), "save it as UTF-8"),
        pytest.param("a: " + "[" * 30_000, "nested too deeply", id="deep"),
        pytest.param("#" * 70_000, "over 64 KiB", id="large"),
    ],
)
def test_a_bad_file_gets_one_line_with_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message) as caught:
        from_file(tmp_path, content)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("value", ["acpi, nvml", "[acpi, nvml]", "\n  - acpi\n  - nvml"])
def test_sources_as_text_or_as_a_list(tmp_path, value):
    assert from_file(tmp_path, f"disabled_sources: {value}").disabled_sources == ("acpi", "nvml")


def test_the_command_stops_with_that_line():
    result = subprocess.run([GREENFLOW, "serve", "--pue", "high"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (
        2,
        "greenflow: --pue: 'high' is not a number; write digits only, such as 1.5\n",
    )


@pytest.mark.parametrize(
    ("names", "grid"),
    [
        (["DE", "de", "DEU", "Germany", "aws:eu-central-1", "Azure:Germany West Central"], "DE"),
        (["NA", "Namibia"], "NA"),
        (["US-CA", "us_ca", "California", "gcp:us-west2"], "US-CA"),
        (["CN-ZJ", "alibaba:cn-hangzhou"], "CN-ZJ"),
        (["UK", "United Kingdom"], "GB"),
        (["Côte d'Ivoire"], "CI"),
    ],
)
def test_grids_by_any_name(names, grid):
    assert {look_up(name).grid for name in names} == {grid}


def test_published_figures():
    assert [look_up(grid).grams_per_kwh for grid in ("US-CA", "CN-BJ", "350", "0")] == [179.1, 555.4, 350, 0]


def test_every_cloud_region_has_a_figure_of_its_own_place():
    for row in rows("cloud_regions.csv"):
        figure = look_up(f"{row['cloud']}:{row['region']}")
        assert (figure.grid, figure.provider) == (row["grid"], "table")


def test_an_unknown_subdivision_falls_back_to_its_country_visibly(machine):
    scrape = machine.watch(grid="SE-nowhere").sample()
    [sweden] = [float(row["gco2e_per_kwh"]) for row in rows("grid_country.csv") if row["name"] == "Sweden"]
    assert scrape.sum("carbon_intensity_grams_per_kwh", grid="SE", provider="fallback") == sweden


def test_no_grid_is_the_world_average_with_one_warning(machine, caplog):
    machine.watch(grid="").sample()
    assert machine.sample().sum("carbon_intensity_grams_per_kwh", grid="world") == 473
    assert caplog.text.count("world average") == 1
