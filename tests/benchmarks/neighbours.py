"""How much a job's energy depends on its neighbours, on simulated machines with RAPL."""

import tempfile
from pathlib import Path

from tests.support.loads import BENT, LINEAR, job_joules

CASES = {"alone": (0, 1), "20% background": (0.2, 1), "40% background": (0.4, 1), "two copies": (0, 2)}

print(f"| Power curve | {' | '.join(CASES)} |\n|---|{'--:|' * len(CASES)}")
for name, curve in (("linear", LINEAR), ("bent", BENT)):
    with tempfile.TemporaryDirectory() as folder:
        joules = [job_joules(Path(folder, case), curve, *arguments)[0] for case, arguments in CASES.items()]
    print(f"| {name} | {' | '.join(f'{each:,.0f} J ({each / joules[0] - 1:+.1%})' for each in joules)} |")
