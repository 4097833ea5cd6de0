"""An imaginary accelerator card, whose driver shows its power and its users' PIDs in sysfs."""

from collections.abc import Iterator
from pathlib import Path

from greenflow_exporter.plugin import Context, Holder, Reading, Source


class Cards:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self) -> Iterator[Reading]:
        for card in self.folder.iterdir():
            try:
                watts = int((card / "milliwatts").read_text()) / 1000
                holders = [Holder(int(pid)) for pid in (card / "users").read_text().split()]
            except (OSError, ValueError) as error:
                yield Reading("npu", card.name, problem=f"cannot read {card.name}: {error}")
            else:
                yield Reading("npu", card.name, watts=watts, holders=holders)


def open_source(context: Context) -> Source | None:
    folder = Path(context.sysfs, "class/example_fpga")
    return Cards(folder) if folder.is_dir() else None
