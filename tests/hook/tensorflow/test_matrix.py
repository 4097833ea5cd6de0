"""Every scenario must match its closed form, and give the same bits as in a process without the hook."""

import ast
import functools
import json
import tempfile
from pathlib import Path

import pytest

from tests.hook.tensorflow import processes


def scenarios_in(folder):
    return [
        (f"{folder}.{path.stem}", function.name)
        for path in sorted(Path(__file__).with_name(folder).glob("*.py"))
        for function in ast.parse(path.read_text()).body
        if isinstance(function, ast.FunctionDef)
        and [argument.arg for argument in function.args.args] == ["run"]
        and not function.name.startswith("_")
    ]


SCENARIOS = scenarios_in("scenarios")


@functools.cache
def reports(module, mode):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "reports.json")
        _, warnings = processes.finish(processes.start("-m", "tests.hook.tensorflow.harness", module, mode, output))
        return json.loads(output.read_text()), warnings


def assert_exact(report):
    assert "error" not in report, report["error"]
    for check in report["checks"]:
        assert check["counted"] == check["expected"], f"line {check['line']}"


@pytest.mark.parametrize(("module", "scenario"), SCENARIOS)
def test_exact_and_unchanged(module, scenario):
    hooked, plain = (reports(module, mode)[0][scenario] for mode in ("hooked", "plain"))
    assert "error" not in plain, plain["error"]
    assert_exact(hooked)
    assert hooked["checks"]
    assert hooked["digest"] == plain["digest"]


@pytest.mark.parametrize(("module", "check"), scenarios_in("checks"))
def test_inside_a_hooked_process(module, check):
    assert_exact(reports(module, "hooked")[0][check])


@pytest.mark.parametrize("module", sorted({module for module, _ in SCENARIOS}))
def test_the_hook_had_no_error_of_its_own(module):
    assert reports(module, "hooked")[1] == []
