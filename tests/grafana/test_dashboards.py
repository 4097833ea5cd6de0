"""What can be checked in the dashboards' JSON. test_live.py runs their queries."""

import json
import re
import subprocess
import sys

import pytest

from tests.grafana.boards import DASHBOARDS, FOLDER
from tests.support.programs import ROOT

each_dashboard = pytest.mark.parametrize("board", DASHBOARDS.values(), ids=DASHBOARDS)


def variables(board):
    return {variable["name"] for variable in board["templating"]["list"]}


def column_settings(panel):
    overrides = panel["fieldConfig"]["overrides"]
    return [(each["matcher"]["options"], one["id"], one["value"]) for each in overrides for one in each["properties"]]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="grafana-foundation-sdk needs Python 3.11")
def test_the_json_is_what_the_source_builds(tmp_path):
    subprocess.run([sys.executable, "-m", "grafana.source", tmp_path], cwd=ROOT, check=True)
    built, committed = ({path.name: path.read_text() for path in folder.iterdir()} for folder in (tmp_path, FOLDER))
    assert built == committed, "run `make dashboards`"


@each_dashboard
def test_every_panel_has_a_description_a_unit_and_the_chosen_data_source(board):
    for panel in board["panels"]:
        assert panel["description"].endswith("."), panel["title"]
        if panel["type"] == "table":
            assert [key for _, key, _ in column_settings(panel)].count("unit") == len(panel["targets"])
        else:
            assert panel["fieldConfig"]["defaults"]["unit"]
        assert {part["datasource"]["uid"] for part in (panel, *panel["targets"])} == {"${datasource}"}
    assert "Modelled share" in {panel["title"] for panel in board["panels"]}


@each_dashboard
def test_the_panels_tile_the_page(board):
    boxes = [panel["gridPos"] for panel in board["panels"]]
    cells = [(box["x"] + x, box["y"] + y) for box in boxes for x in range(box["w"]) for y in range(box["h"])]
    assert sorted(cells) == [(x, y) for x in range(24) for y in range(len(cells) // 24)]


@each_dashboard
def test_every_variable_in_use_exists(board):
    assert set(re.findall(r"\$\{?([a-z]\w+)", json.dumps(board))) == variables(board)


@each_dashboard
def test_each_drill_down_sets_variables_of_its_target_from_columns_of_its_table(board):
    tables = [panel for panel in board["panels"] if panel["type"] == "table"]
    links = [(panel, value[0]["url"]) for panel in tables for _, key, value in column_settings(panel) if key == "links"]
    assert links
    for panel, url in links:
        target = DASHBOARDS[re.match(r"/d/([\w-]+)\?", url)[1]]
        pairs = dict(re.findall(r"var-(\w+)=\$\{__data\.fields\.(\w+):percentencode\}", url))
        assert pairs and pairs.keys() <= variables(target)
        assert set(pairs.values()) <= set(panel["transformations"][-1]["options"]["renameByName"].values())
