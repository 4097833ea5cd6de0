"""The shape of the repository: imports run one way, and the docs' links lead somewhere."""

import ast
import re

import pytest

from tests.support.programs import ROOT

# Each part may import only from the rows above its own.
EXPORTER = [
    "__init__ __version__ errors files parsing tables units accounting",
    "grids host",
    "config inbox",
    "calibration remote",
    "carbon peaks sources",
    "plugin snapshot",
    "sampler",
    "assembly",
    "server",
    "report",
    "local",
    "cli",
]
HOOK = [
    "costs notices",
    "tally job private",
    "tensorflow pytorch litert paddle adapters wire",
    "counter inheritance link",
    "sender",
    "session",
    "__init__ __main__ startup",
]


def imports(path, package):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith(package):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "rows"), [("exporter/greenflow_exporter", EXPORTER), ("tfhook/greenflow_hook", HOOK)]
)
def test_imports_run_one_way(folder, rows):
    root = ROOT / folder
    height = {part: index for index, row in enumerate(rows) for part in row.split()}
    for path in root.rglob("*.py"):
        part = path.relative_to(root).parts[0].removesuffix(".py")
        upward = [name for name in imports(path, root.name) if name != part and height[name] >= height[part]]
        assert not upward, path


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)$", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_in_the_docs_lead_somewhere():
    broken = []
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken
