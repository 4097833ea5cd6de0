"""Messages to the user. They bypass `warnings`, because `-W error` would turn them into a crash."""

import contextlib
import sys

_given: set[str] = set()


def warn_once(topic: str, text: str) -> None:
    if topic not in _given:
        _given.add(topic)
        with contextlib.suppress(Exception):  # the program may have closed or replaced its standard error
            sys.stderr.write(f"greenflow: {text}\n")
