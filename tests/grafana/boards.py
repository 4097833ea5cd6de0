"""Reads the built dashboards, and asks their queries as Grafana would."""

import json
import re
import time
import urllib.parse

from tests.support.programs import ROOT
from tests.support.servers import get

FOLDER = ROOT / "grafana/dashboards"
DASHBOARDS = {board["uid"]: board for path in sorted(FOLDER.glob("*.json")) if (board := json.loads(path.read_text()))}
TARGETS = {
    f"{uid}: {panel['title']}: {target['refId']}": target
    for uid, board in DASHBOARDS.items()
    for panel in board["panels"]
    for target in panel["targets"]
}


def fill(text, variables):
    return re.sub(r"\$([a-z_]+)", lambda match: variables[match[1]], text)


def api(url, path, **parameters):
    return json.loads(get(f"{url}/api/v1/{path}", data=urllib.parse.urlencode(parameters).encode()))["data"]


def ask(url, target, variables, range_seconds, step_seconds):
    """The finite numbers that a panel's query gives."""
    built_in = {"__range": range_seconds, "__interval": step_seconds, "__rate_interval": max(60, 4 * step_seconds)}
    promql = fill(target["expr"], variables | {name: f"{seconds}s" for name, seconds in built_in.items()})
    if target["instant"]:
        points = [row["value"] for row in api(url, "query", query=promql)["result"]]
    else:
        now = time.time()
        rows = api(url, "query_range", query=promql, start=now - range_seconds, end=now, step=step_seconds)["result"]
        points = [point for row in rows for point in row["values"]]
    return [float(value) for _, value in points if value not in ("NaN", "+Inf", "-Inf")]
