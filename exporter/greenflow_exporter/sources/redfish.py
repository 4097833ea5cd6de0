"""The whole machine's power, from its BMC."""

import base64
import time
import urllib.parse
from typing import Any

from greenflow_exporter.config import Config
from greenflow_exporter.remote.client import Client, Failure, read_secret
from greenflow_exporter.remote.poller import Poller
from greenflow_exporter.sources.reading import Reading

COLLECTION = "/redfish/v1/Chassis"
SHARED_TYPES = ("Rack", "RackGroup", "Row", "Pod", "Enclosure")  # these may hold other machines too
UNSUPPORTED = (400, 404, 405, 501)
MAX_MEMBERS = 128
PATIENCE_SECONDS = 30.0
LOCKOUT_SECONDS = 900.0  # a BMC locks the account after a few wrong passwords in a row


class Redfish:
    """A BMC can take seconds over a request, so it is polled on a thread of its own and not at every sample."""

    def __init__(self, config: Config) -> None:
        url = urllib.parse.urlsplit(str(config.redfish_url))
        self._credentials_file = str(config.redfish_credentials_file)
        self._client = Client(f"{url.scheme}://{url.netloc}", "redfish", config.redfish_ca_file, config.redfish_verify)
        self._named = url.path if url.path.rstrip("/").startswith(f"{COLLECTION}/") else ""
        self._chassis: dict[str, Any] | None = None
        self._period_seconds = max(1.0, 2 * config.interval)
        self._poller = Poller("redfish", self._fetch, self._period_seconds)

    def read(self) -> list[Reading]:
        self._poller.tried.wait()
        answer = self._poller.answer
        if self._poller.problem or answer is None:
            raise OSError(self._poller.problem)
        if time.monotonic() - answer.at > self._period_seconds + PATIENCE_SECONDS:
            raise OSError(f"the BMC has not answered for over {PATIENCE_SECONDS:g} s")
        return [answer.value]

    def _fetch(self) -> Reading:
        self._chassis = self._chassis or (self._get(self._named) if self._named else self._choose())
        name = str(self._chassis.get("Id", "chassis"))
        return Reading(
            "platform", name, watts=self._watts(self._chassis), problem=f"chassis {name} reports no usable power"
        )

    def _choose(self) -> dict[str, Any]:
        """Chassis nest, so one is chosen: this machine's own, and of several the one that draws most."""
        ranked = []
        for chassis in self._members(self._get(COLLECTION)):
            if watts := self._watts(chassis):
                has_system = bool(_at(chassis, "Links", "ComputerSystems"))
                ranked.append(((chassis.get("ChassisType") not in SHARED_TYPES, has_system, watts), chassis))
        if not ranked:
            raise Failure("no chassis reports its power; check that the BMC's licence and power supplies allow it")
        return max(ranked, key=lambda each: each[0])[1]

    def _watts(self, chassis: dict[str, Any]) -> float | None:
        """Later entries of PowerControl are parts of the first."""
        return (
            _power(_at(self._follow(chassis.get("EnvironmentMetrics")), "PowerWatts", "Reading"))
            or _power(_at(self._follow(chassis.get("Power")), "PowerControl", 0, "PowerConsumedWatts"))
            or self._supplied_watts(self._follow(chassis.get("PowerSubsystem")))
        )

    def _supplied_watts(self, subsystem: dict[str, Any]) -> float | None:
        """Nothing if a working supply is silent, since the rest would pass for the whole."""
        total = 0.0
        for supply in self._members(self._follow(subsystem.get("PowerSupplies"))):
            watts = _power(_at(self._follow(supply.get("Metrics")), "InputPowerWatts", "Reading"))
            if watts is None and _at(supply, "Status", "State") in (None, "Enabled"):
                return None
            total += watts or 0.0
        return total or None

    def _members(self, collection: dict[str, Any]) -> list[dict[str, Any]]:
        members = collection.get("Members")
        return [self._follow(link) for link in members[:MAX_MEMBERS]] if isinstance(members, list) else []

    def _follow(self, link: object) -> dict[str, Any]:
        """Only on this BMC, so that the password goes nowhere else."""
        path = _at(link, "@odata.id")
        try:
            return self._get(path) if isinstance(path, str) and path.startswith("/") else {}
        except Failure as failure:
            if failure.status in UNSUPPORTED:
                return {}
            raise

    def _get(self, path: str) -> dict[str, Any]:
        credentials = read_secret(self._credentials_file, "redfish_credentials_file")
        if ":" not in credentials:
            raise Failure("redfish_credentials_file must hold one line, USER:PASSWORD")
        headers = {"Authorization": f"Basic {base64.b64encode(credentials.encode()).decode()}"}
        try:
            return self._client.get(path, dict[str, Any], headers)
        except Failure as failure:
            if failure.status in (401, 403):
                raise Failure(f"{failure}; check redfish_credentials_file", failure.status, LOCKOUT_SECONDS) from None
            raise


def open_source(config: Config) -> Redfish:
    return Redfish(config)


def _at(value: Any, *keys: str | int) -> Any:
    """BMCs leave out, or null, whatever they do not know."""
    try:
        for key in keys:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


def _power(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and value >= 0 else None
