"""unconfigured.py UID COMMAND...: starts an exporter with no settings, and prints its first scrape with processes.

It runs in mount and network namespaces of its own, so that the default port and socket are not the machine's.
"""

import fcntl
import socket
import struct
import subprocess
import sys

from tests.support.servers import eventually, get, running

SIOCSIFFLAGS, IFF_UP = 0x8914, 1

subprocess.run(["mount", "-n", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run"], check=True)
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", IFF_UP))
uid = int(sys.argv[1])
with running(sys.argv[2:], user=uid, group=uid, env={}, cwd="/") as process:
    print(eventually(lambda: "process_power_watts" in (text := get("http://127.0.0.1:19430/metrics")) and text))
sys.exit(process.returncode)
