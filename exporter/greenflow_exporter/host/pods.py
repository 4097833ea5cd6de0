"""Pods' names: from the kubelet's log file names, and from the API where that is allowed."""

import os
import re
from collections.abc import Iterable
from typing import Protocol

from greenflow_exporter.accounting.values import Owner

# POD_NAMESPACE_CONTAINER-ID.log. The kubelet cuts a long name short, at the id's end.
LOG_NAME = re.compile(r"([^_]+)_([^_]+)_.+-([0-9a-f]{12})[0-9a-f]{0,52}\.log")


class PodApi(Protocol):
    problem: str

    def pod(self, uid: str) -> Owner | None: ...


class Pods:
    def __init__(self, container_logs: str, api: PodApi | None) -> None:
        self._container_logs = container_logs
        self._api = api
        self._by_container: dict[str, Owner] | None = None
        self._problem = ""

    @property
    def problems(self) -> list[str]:
        return list(filter(None, (self._problem, self._api.problem if self._api else "")))

    def begin_sample(self) -> None:
        self._by_container = None

    def name(self, uid: str, containers: Iterable[str], known: Owner | None) -> tuple[Owner | None, bool]:
        """The pod's owner so far, and whether there is no more to learn."""
        if owner := self._api and self._api.pod(uid):
            return known._replace(experiment=owner.experiment) if known else owner, True
        known = known or next(filter(None, (self._logs().get(id[:12]) for id in containers)), None)
        return known, bool(known) and not self._api

    def _logs(self) -> dict[str, Owner]:
        if self._by_container is None:
            try:
                names, self._problem = os.listdir(self._container_logs), ""
            except OSError as error:
                names = []
                self._problem = (
                    f"cannot list {self._container_logs} ({error.strerror}), so pods may have no names and their "
                    "energy is unattributed; mount the node's /var/log/containers, or set container_logs"
                )
            matches = filter(None, map(LOG_NAME.fullmatch, names))
            self._by_container = {match[3]: Owner("pod", match[2], match[1]) for match in matches}
        return self._by_container
