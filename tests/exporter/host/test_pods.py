import http.server
import json
import ssl
import threading

import pytest
import trustme
from pytest import approx

from greenflow_exporter import assembly
from greenflow_exporter.errors import UserError
from greenflow_exporter.host import kubernetes_api
from tests.support.books import assert_balanced
from tests.support.hooks import post
from tests.support.machine import write
from tests.support.servers import eventually

ID, SANDBOX, UID = "a" * 64, "b" * 64, "11111111-2222-3333-4444-555555555555"
SLICE = f"kubepods-besteffort.slice/kubepods-besteffort-pod{UID.replace('-', '_')}.slice"
POD = f"/kubepods/pod{UID}"


def pods(scrape):
    return {(s.labels["tenant"], s.labels["workload"]): s.value for s in scrape.series("workload_cpu_seconds_total")}


@pytest.mark.parametrize("parent", ["/kubepods.slice", "/../../.."])
def test_names_come_from_the_log_files_and_cover_the_sandbox(machine, parent):
    machine.name_pod("trainer-0", "research", ID)
    machine.spawn(10), machine.spawn(11)
    machine.change(10, cgroup=f"{parent}/{SLICE}/cri-containerd-{SANDBOX}.scope")
    machine.change(11, cgroup=f"{parent}/{SLICE}/cri-containerd-{ID}.scope")
    machine.watch()
    for pid in (10, 11):
        machine.change(pid, ticks=50)
    assert pods(machine.sample()) == approx({("research", "trainer-0"): 1.0})


def test_before_its_name_a_pods_energy_is_unattributed_and_its_flops_wait(machine):
    machine.spawn(11, f"{POD}/{ID}")
    machine.watch().run(11, 1.0)
    post(machine, 11, 500)
    nameless = machine.sample()
    assert not nameless.series("tenant_energy_joules_total")
    machine.name_pod("trainer-0", "research", ID)
    machine.run(11, 1.0)
    named = machine.sample()
    assert pods(named) == approx({("research", "trainer-0"): 1.0})
    assert named.sum("tenant_energy_joules_total") == approx(named.sum("node_unattributed_energy_joules_total"))
    assert named.sum("tenant_flops_total", tenant="research") == 500
    assert_balanced(named)


def test_a_pod_keeps_its_name_after_its_log_file_goes(machine):
    machine.name_pod("trainer-0", "research", ID)
    machine.spawn(11, f"{POD}/{ID}")
    machine.watch()
    next(machine.logs.iterdir()).unlink()
    machine.run(11, 1.0)
    assert pods(machine.sample()) == approx({("research", "trainer-0"): 1.0})


@pytest.fixture
def api(tmp_path, monkeypatch):
    """An API server on loopback, which answers each path from this dictionary and refuses the rest."""
    replies, authority = {}, trustme.CA()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            reply = replies.get(self.path) if self.headers["Authorization"] == "Bearer secret" else None
            self.send_response(200 if reply else 403)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    write(tmp_path / "account/token", "secret")
    write(tmp_path / "account/ca.crt", authority.cert_pem.bytes())
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
        monkeypatch.setattr(kubernetes_api, "SERVICE_ACCOUNT", tmp_path / "account")
        yield replies
        server.shutdown()


def list_pod(api, **metadata):
    pod = {"metadata": {"name": "trainer-0", "namespace": "research", "uid": UID, **metadata}}
    api["/api/v1/pods?fieldSelector=spec.nodeName%3Dn1&resourceVersion=0"] = {"items": [pod]}


def work(machine):
    machine.run(11, 1.0)
    return machine.sample()


@pytest.mark.parametrize(
    ("metadata", "experiment"),
    [
        ({"annotations": {"greenflow/experiment": 'a"}b'}, "labels": {"job-name": "job"}}, 'a"}b'),
        ({"labels": {"training.kubeflow.org/job-name": "tfjob", "a.io/team": "x", "a_io/team": "y"}}, "tfjob"),
        ({"labels": {"batch.kubernetes.io/job-name": "set-0", "jobset.sigs.k8s.io/jobset-name": "set"}}, "set"),
        ({"labels": {"ray.io/cluster": "ray"}}, "ray"),
        ({"labels": {"batch.kubernetes.io/job-name": "job"}}, "job"),
    ],
)
def test_the_api_adds_the_experiment(machine, api, metadata, experiment):
    list_pod(api, **metadata)
    machine.spawn(11, f"{POD}/{ID}")
    machine.watch(kubernetes_api=True, node_name="n1")
    [series] = eventually(lambda: work(machine).series("experiment_cpu_seconds_total"))
    assert (series.labels["tenant"], series.labels["experiment"]) == ("research", experiment)


def test_while_the_api_is_down_names_still_come_from_the_log_files(machine, api):
    machine.name_pod("trainer-0", "research", ID)
    machine.spawn(11, f"{POD}/{ID}")
    machine.watch(kubernetes_api=True, node_name="n1")
    assert pods(work(machine)) == approx({("research", "trainer-0"): 1.0})
    assert "HTTP 403" in eventually(lambda: work(machine) and machine.sampler.snapshot.problems)[0]
    list_pod(api, labels={"job-name": "job"})
    scrape = eventually(lambda: (scrape := work(machine)).series("experiment_cpu_seconds_total") and scrape)
    assert list(pods(scrape)) == [("research", "trainer-0")]


def describe_node(api, region, provider):
    labels = {"topology.kubernetes.io/region": region}
    api["/api/v1/nodes/n1"] = {"metadata": {"labels": labels}, "spec": {"providerID": provider}}


@pytest.mark.parametrize(
    ("region", "provider", "grid"),
    [
        ("eu-west-1", "aws:///eu-west-1a/i-0abc", "IE"),
        ("eu-west-1", "eu-west-1.i-0abc", "GB"),
        ("europe-west4", "gce://project/europe-west4-a/node", "NL"),
        ("westus2", "azure:///subscriptions/x", "US-WA"),
        ("US-CA", "", "US-CA"),
    ],
)
def test_grid_auto_is_the_nodes_region(machine, api, region, provider, grid):
    describe_node(api, region, provider)
    scrape = machine.watch(kubernetes_api=True, node_name="n1", grid="auto").sample()
    assert scrape.series("carbon_intensity_grams_per_kwh", grid=grid)


@pytest.mark.parametrize(
    ("region", "provider"),
    [("eu-west-1", ""), ("", ""), ("la", ""), ("FRA", ""), ("ap-southeast-1", "huaweicloud://1"), (None, "")],
)
def test_grid_auto_is_refused_rather_than_guessed(machine, api, monkeypatch, region, provider):
    monkeypatch.setattr(assembly, "REGION_ATTEMPTS", 1)
    if region is not None:
        describe_node(api, region, provider)
    with pytest.raises(UserError, match="name a grid"):
        machine.watch(kubernetes_api=True, node_name="n1", grid="auto")
