"""Gets JSON over HTTP. No message from here repeats a secret, or a server's words, which might echo one."""

import email.utils
import http.client
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from greenflow_exporter import __version__

TIMEOUT_SECONDS = 20.0
MAX_REPLY_BYTES = 2**20
MAX_SECRET_BYTES = 4096

Reply = TypeVar("Reply")


class Failure(Exception):
    """The message is safe to show."""

    def __init__(self, message: str, status: int | None = None, retry_after_seconds: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after_seconds = retry_after_seconds


class Client:
    def __init__(self, base: str, settings: str, ca_file: str | None, verify: bool = True, proxy: bool = False) -> None:
        """`settings` is the prefix of the keys that messages name. `proxy` honours `https_proxy` and `no_proxy`."""
        self._base = base.rstrip("/")
        self._settings = settings
        # Not build_opener, whose own HTTPS handler would load every system certificate for a plain HTTP server.
        self._opener = urllib.request.OpenerDirector()
        if self._base.lower().startswith("https:"):
            self._opener.add_handler(urllib.request.HTTPSHandler(context=self._tls(ca_file, verify)))
            self._opener.add_handler(urllib.request.ProxyHandler(None if proxy else {}))
        else:
            self._opener.add_handler(urllib.request.HTTPHandler())
        for handler in (urllib.request.HTTPErrorProcessor, urllib.request.HTTPDefaultErrorHandler, _SameOrigin):
            self._opener.add_handler(handler())
        self._opener.addheaders = [("User-Agent", f"greenflow/{__version__}"), ("Accept", "application/json")]

    def get(self, path: str, type: type[Reply], headers: Mapping[str, str] | None = None) -> Reply:
        request = urllib.request.Request(self._base + path, headers=dict(headers or {}))
        try:
            with self._opener.open(request, timeout=TIMEOUT_SECONDS) as reply:
                body = reply.read(MAX_REPLY_BYTES + 1)
        except urllib.error.HTTPError as error:
            error.close()
            pause = _retry_after_seconds(error.headers.get("Retry-After", ""))
            raise Failure(f"{self._base} answers HTTP {error.code}", error.code, pause) from None
        except (OSError, http.client.HTTPException, ValueError) as error:
            raise Failure(self._explain(error.reason if isinstance(error, urllib.error.URLError) else error)) from None
        if len(body) > MAX_REPLY_BYTES:
            raise Failure(f"{self._base} sends over {MAX_REPLY_BYTES // 2**20} MiB; check {self._settings}_url")
        try:
            return msgspec.json.decode(body, type=type)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise Failure(f"{self._base} sends no figure in the documented form; check {self._settings}_url") from None

    def _tls(self, ca_file: str | None, verify: bool) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise Failure(
                f"cannot load {self._settings}_ca_file ({error.strerror}); give a readable PEM file"
            ) from None
        if not verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context

    def _explain(self, error: object) -> str:
        if isinstance(error, ssl.SSLCertVerificationError):
            return f"{self._base} is not trusted ({error.verify_message}); give its CA in {self._settings}_ca_file"
        reason = getattr(error, "strerror", None) or error.__class__.__name__
        return f"{self._base} does not answer ({reason}); check {self._settings}_url and the network"


class _SameOrigin(urllib.request.HTTPRedirectHandler):
    """A redirect carries the request's headers along, secrets and all."""

    http_error_308 = urllib.request.HTTPRedirectHandler.http_error_302  # Python 3.10 lacks it

    def redirect_request(
        self, req: urllib.request.Request, fp: Any, code: int, msg: str, headers: Any, newurl: str
    ) -> urllib.request.Request | None:
        same = urllib.parse.urlsplit(newurl)[:2] == urllib.parse.urlsplit(req.full_url)[:2]
        return urllib.request.Request(newurl, headers=req.headers) if same else None


def read_secret(path: str, setting: str) -> str:
    """Read at each use, so that it can be rotated. The path is never shown: it may be the secret, set by mistake."""
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_SECRET_BYTES + 1)
    except OSError as error:
        raise Failure(f"cannot read {setting}: {error.strerror}; set it to the path of a readable file") from None
    secret = content.decode("utf-8-sig", errors="replace").strip()
    if not secret or not secret.isprintable() or "\ufffd" in secret or len(content) > MAX_SECRET_BYTES:
        raise Failure(f"{setting} must hold one line of UTF-8 text, and nothing else")
    return secret


def _retry_after_seconds(value: str) -> float:
    """The header gives seconds or a date."""
    if value.strip().isdecimal():
        return float(value)
    try:
        date = email.utils.parsedate_tz(value)
        return email.utils.mktime_tz(date) - time.time() if date else 0.0
    except (ValueError, OverflowError):
        return 0.0
