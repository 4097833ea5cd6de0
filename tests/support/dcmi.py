"""Builds and steers the stand-in DCMI library."""

import subprocess
from pathlib import Path

from tests.support.machine import write
from tests.support.programs import program

NOT_PERMITTED, NO_DEVICE = "!-8002", "!-8008"


class Ascend:
    def __init__(self, folder):
        self.folder, self.cards = folder, []
        write(folder / "cards", "")
        source = Path(__file__).with_suffix(".c")
        subprocess.run([program("gcc"), "-shared", "-fPIC", "-o", folder / "libdcmi.so", source], check=True)
        self.env = {"LD_LIBRARY_PATH": str(folder), "DCMI_STANDIN": str(folder)}

    def add_card(self, card, name, *chips, **figures):
        """Each chip is a dict of its figures. See dcmi.c for their names."""
        for figure, value in {"name": name, "chips": len(chips), **figures}.items():
            write(self.folder / str(card) / figure, value)
        for chip, own in enumerate(chips):
            self.set(card, chip, **{"percent": 0, "processes": {}, **own})
        self.cards.append(card)
        write(self.folder / "cards", " ".join(map(str, self.cards)))

    def set(self, card, chip, **figures):
        for figure, value in figures.items():
            lines = "\n".join(f"{pid} {size}" for pid, size in value.items()) if isinstance(value, dict) else value
            write(self.folder / str(card) / f"{figure}.{chip}", lines)
