"""Renders the chart with the real helm."""

import subprocess

import yaml

from tests.support.programs import ROOT, program

CHART = ROOT / "helm/greenflow"


def helm(*words, values=""):
    command = [program("helm"), *words, "--values", "-"]
    return subprocess.run(command, input=values, capture_output=True, text=True)


def render(*flags, chart=CHART, **values):
    """The release's objects by "Kind/name"."""
    result = helm("template", "greenflow", chart, "-n", "energy", *flags, values=yaml.dump({"grid": "DE"} | values))
    assert result.returncode == 0, result.stderr
    return {f"{item['kind']}/{item['metadata']['name']}": item for item in yaml.safe_load_all(result.stdout) if item}
