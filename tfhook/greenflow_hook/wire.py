"""The line that tells an exporter about the work since the line before."""

import json
from collections.abc import Mapping

from greenflow_hook.costs import Cost
from greenflow_hook.tally import Tally

MAX_OP_NAME = 64


def line(now: Tally, sent: Tally, about: Mapping[str, object]) -> bytes:
    work = []
    for precision, total in now.work.items():
        before = sent.work.get(precision) or Cost(precision)
        if total != before:
            amounts = {name: getattr(total, name) - getattr(before, name) for name in Cost._fields[1:]}
            work.append({"precision": precision, **amounts})
    uncounted: dict[str, int] = {}
    for op, calls in now.uncounted.items():
        if new := calls - sent.uncounted.get(op, 0):
            name = op.encode("ascii", "replace").decode()[:MAX_OP_NAME] or "unnamed"
            uncounted[name] = uncounted.get(name, 0) + new
    message = {"v": 1, **about, "work": work}
    if uncounted:
        message["uncounted"] = uncounted
    if not now.other_counted:
        message["other_counted"] = False
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"
