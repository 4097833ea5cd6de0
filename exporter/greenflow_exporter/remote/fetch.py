"""One HTTP GET for the commands that read an exporter or Prometheus."""

from collections.abc import Mapping
from urllib.parse import unquote

import urllib3

from greenflow_exporter.config import Config
from greenflow_exporter.errors import UserError

LOCAL_TIMEOUT_SECONDS = 3.0
LOOPBACK = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}  # for an exporter that listens everywhere


class Unreachable(UserError):
    """Nothing answered."""


class Server:
    def __init__(self, url: str, timeout_seconds: float) -> None:
        """A user and password in the URL are sent as basic authentication, and never shown."""
        try:
            parts = urllib3.util.parse_url(url if "://" in url else f"http://{url}")
        except urllib3.exceptions.LocationParseError:
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host:
            raise UserError("the URL is not valid; write it as http://HOST:PORT")
        self.url = parts._replace(auth=None, query=None, fragment=None).url.rstrip("/")
        headers = urllib3.make_headers(accept_encoding=True, basic_auth=parts.auth and unquote(parts.auth))
        self._pool = urllib3.PoolManager(headers=headers, timeout=timeout_seconds, retries=False)

    def get(self, path: str, fields: Mapping[str, str] | None = None) -> urllib3.BaseHTTPResponse:
        try:
            return self._pool.request("GET", self.url + path, fields=fields)
        except urllib3.exceptions.HTTPError as error:
            raise Unreachable(f"{self.url} does not answer ({error.__cause__ or error}); check the URL") from None


def local_exporter(config: Config) -> Server:
    """Where `greenflow serve` would be with these settings."""
    address = config.listen._replace(host=LOOPBACK.get(config.listen.host, config.listen.host))
    return Server(f"{'https' if config.tls_cert_file else 'http'}://{address}", LOCAL_TIMEOUT_SECONDS)
