"""Works against whatever KUBECONFIG names, in namespaces of its own. docs/kubernetes.md says how to run it."""

import contextlib
import json
import os
import secrets
import subprocess

import pytest

from tests.support.programs import ROOT, program
from tests.support.servers import eventually, free_port, get, prometheus, running


class Cluster:
    def __init__(self, image):
        self.image = image
        self.prefix = f"greenflow-test-{secrets.token_hex(3)}"
        self.system = f"{self.prefix}-system"

    def kubectl(self, *words, manifest=None):
        given = manifest and json.dumps(manifest)
        return subprocess.run(["kubectl", *words], input=given, stdout=subprocess.PIPE, text=True, check=True).stdout

    def create(self, api_version, kind, namespace, name, **fields):
        metadata = {"name": name, "namespace": namespace} | fields.pop("metadata", {})
        self.kubectl(
            "create", "-f-", manifest={"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
        )

    def pods(self, namespace, selector=""):
        return json.loads(self.kubectl("get", "pods", "-n", namespace, "-l", selector, "-ojson"))["items"]

    @contextlib.contextmanager
    def namespace(self, name):
        # Every other level of Pod Security forbids hostPID and hostPath.
        labels = {"pod-security.kubernetes.io/enforce": "privileged"}
        self.create("v1", "Namespace", "", name, metadata={"labels": labels})
        try:
            eventually(lambda: self.kubectl("get", "serviceaccount/default", "-n", name, "--ignore-not-found"))
            yield name
        finally:
            self.kubectl("delete", "namespace", name, "--wait=false")

    @contextlib.contextmanager
    def release(self, *value_files, **values):
        repository, tag = self.image.rsplit(":", 1)
        values = {"grid": 360, "image": {"repository": repository, "tag": tag}, "config": {"interval": 1}} | values
        values |= {"prometheus": {"mode": "plain"}, "dashboards": {"labels": {"grafana_dashboard": "test"}}}
        helm = [program("helm"), "-n", self.system]
        install = [*helm, "install", "greenflow", ROOT / "helm/greenflow", "--wait", "--timeout=5m", "--values=-"]
        try:
            files = [f"--values={path}" for path in value_files]
            subprocess.run([*install, *files], input=json.dumps(values), text=True, check=True)
            yield
        finally:
            subprocess.run(["kubectl", "logs", "-n", self.system, "-lapp.kubernetes.io/instance=greenflow", "--prefix"])
            subprocess.run([*helm, "uninstall", "greenflow", "--wait"], check=True)
            eventually(lambda: not self.pods(self.system), 120)

    @contextlib.contextmanager
    def prometheus(self, folder):
        """Finds the exporters by annotation. It scrapes through the API server, which any KUBECONFIG reaches."""
        address = f"127.0.0.1:{free_port()}"
        pod = "__meta_kubernetes_pod"
        job = {
            "job_name": "kubernetes-pods",
            "kubernetes_sd_configs": [
                {"role": "pod", "api_server": f"http://{address}", "namespaces": {"names": [self.system]}}
            ],
            "relabel_configs": [
                {"action": "keep", "source_labels": [f"{pod}_annotation_prometheus_io_scrape"], "regex": "true"},
                {"action": "labelmap", "regex": f"{pod}_label_(.+)"},
                {"source_labels": [f"{pod}_node_name"], "target_label": "node"},
                {"source_labels": [f"{pod}_name"], "target_label": "pod"},
                {"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"},
                {
                    "source_labels": [f"{pod}_name", f"{pod}_annotation_prometheus_io_port"],
                    "separator": ":",
                    "target_label": "__metrics_path__",
                    "replacement": f"/api/v1/namespaces/{self.system}/pods/$1/proxy/metrics",
                },
                {"target_label": "__address__", "replacement": address},
            ],
        }
        rules = self.kubectl(
            "get", "-n", self.system, "configmap/greenflow-rules", r"-ojsonpath={.data.greenflow\.yaml}"
        )
        (folder / "rules.yaml").write_text(rules.replace("interval: 4m", "interval: 2s"))
        config = {
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [job],
        }
        (folder / "check.yaml").write_text(json.dumps(config))
        checked = subprocess.run([program("promtool"), "check", "config", folder / "check.yaml"])
        assert checked.returncode == 0, "put a Prometheus with Kubernetes discovery on PATH; Debian 12's has none"
        with running(["kubectl", "proxy", f"--port={address.split(':')[1]}"]):
            eventually(lambda: get(f"http://{address}/version"))
            with prometheus(folder, config) as server:
                yield server


@pytest.fixture(scope="session")
def cluster():
    image = os.environ.get("CLUSTER_TEST_IMAGE") or pytest.skip("set CLUSTER_TEST_IMAGE, or run `make test-cluster`")
    cluster = Cluster(image)
    with cluster.namespace(cluster.system):
        yield cluster
