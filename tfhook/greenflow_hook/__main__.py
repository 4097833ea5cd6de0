"""python -m greenflow_hook SCRIPT [ARG]...   or   python -m greenflow_hook -m MODULE [ARG]..."""

import os
import runpy
import sys

import greenflow_hook


def main() -> None:
    arguments = sys.argv[1:]
    is_module = arguments[:1] == ["-m"]
    arguments = arguments[is_module:]
    if not arguments or arguments[0] in ("-h", "--help"):
        print(f"usage: {__doc__}\nRuns it as Python would, with its FLOPs counted.")
        sys.exit(0 if arguments else 2)
    target = arguments[0]
    if not is_module and not os.path.exists(target):
        print(f"greenflow: there is no script {target!r}; give its path, or -m for a module", file=sys.stderr)
        sys.exit(2)
    sys.argv = arguments
    greenflow_hook.start()
    if is_module:
        runpy.run_module(target, run_name="__main__", alter_sys=True)
        return
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(target))
    runpy.run_path(target, run_name="__main__")


if __name__ == "__main__":
    main()
