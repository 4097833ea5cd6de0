"""What `import greenflow_hook` adds to a program's start."""

import statistics
import subprocess
import sys

PROGRAM = "import time; began = time.process_time(); import greenflow_hook; print(time.process_time() - began, began)"

runs = [map(float, subprocess.check_output([sys.executable, "-c", PROGRAM]).split()) for _ in range(21)]
hook, interpreter = map(statistics.median, zip(*runs, strict=True))
print(
    f"import greenflow_hook: {hook * 1000:.1f} ms (target: 30), {hook / interpreter:.2f} of the interpreter's own start"
)
