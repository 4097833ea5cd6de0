"""Users' tenant names."""

import contextlib
import threading

from greenflow_exporter.errors import UserError

WAIT_SECONDS = 0.1


class Users:
    def __init__(self, passwd: str | None) -> None:
        """`passwd` is a file to read, or "" for no names, or None to ask the system."""
        self._passwd = passwd
        self._names: dict[int, str] = {}
        self._asking: threading.Thread | None = None
        try:
            self._from_file(0)
        except OSError as error:
            raise UserError(f'passwd: cannot read {passwd}: {error.strerror}; mount it, or set passwd to ""') from None

    def tenant(self, uid: int) -> str | None:
        """None while the name is on its way: it may come from a directory server, which may be slow."""
        if uid not in self._names and not (self._asking and self._asking.is_alive()):
            self._asking = threading.Thread(target=self._ask, args=(uid,), name="users", daemon=True)
            self._asking.start()
            self._asking.join(WAIT_SECONDS)
        return self._names.get(uid)

    def _ask(self, uid: int) -> None:
        import pwd  # Unix only

        name = ""
        with contextlib.suppress(KeyError, OSError):
            name = pwd.getpwuid(uid).pw_name if self._passwd is None else self._from_file(uid)
        self._names[uid] = f"user:{name.encode(errors='replace').decode() or uid}"

    def _from_file(self, uid: int) -> str:
        if not self._passwd:
            return ""
        with open(self._passwd, encoding="utf-8", errors="replace") as file:
            return next((fields[0] for line in file if (fields := line.split(":"))[2:3] == [str(uid)]), "")
