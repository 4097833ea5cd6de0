"""Plug-ins as pip would leave them, without the wait for pip."""

from tests.support.machine import write


def install(folder, **modules):
    """Each module's text, by its entry point's name. Returns the environment in which they are installed."""
    site = folder / "site"
    for name, text in modules.items():
        write(site / f"plug_{name}.py", f"from greenflow_exporter.plugin import *\n{text}")
        about = site / f"plug_{name}-1.dist-info"
        write(about / "METADATA", f"Metadata-Version: 2.1\nName: plug-{name}\nVersion: 1")
        write(about / "entry_points.txt", f"[greenflow.sources]\n{name} = plug_{name}:open_source")
    return {"PYTHONPATH": str(site)}


def reads(*statements):
    body = "".join(f"        {statement}\n" for statement in statements)
    return (
        f"import sys, time\nclass open_source:\n    def __init__(self, _): self.reads = 0\n    def read(self):\n{body}"
    )


def steady(readings):
    return reads(f"return [{readings}]")
