"""The chart's objects, judged by a real Kubernetes API server. It has no nodes, so no pod runs."""

import ssl
from contextlib import ExitStack, suppress

import httpx
import pytest
import trustme

from sleepstream.local.children import Child, free_port
from tests.deploy.chart import EVERYTHING, render
from tests.support import program

# These kinds belong to add-ons, whose definitions the server lacks.
ADD_ONS = {"ScaledObject", "ServiceMonitor", "PrometheusRule"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := folder / "server.pem")
    authority.configure_trust(tls := ssl.create_default_context())
    (folder / "tokens.csv").write_text("tests,admin,1,system:masters\n")
    store, port = f"http://127.0.0.1:{free_port()}", free_port()
    etcd = {
        "data-dir": folder / "etcd",
        "listen-client-urls": store,
        "advertise-client-urls": store,
        "listen-peer-urls": f"http://127.0.0.1:{free_port()}",
    }
    server = {
        "etcd-servers": store,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "endpoint-reconciler-type": "none",
        "token-auth-file": folder / "tokens.csv",
        "service-account-issuer": "tests",
        "service-cluster-ip-range": "10.0.0.0/24",
        **dict.fromkeys(["tls-cert-file", "tls-private-key-file"], pem),
        **dict.fromkeys(["service-account-key-file", "service-account-signing-key-file"], pem),
    }
    options = {"verify": tls, "headers": {"Authorization": "Bearer tests"}, "trust_env": False, "timeout": 60}
    with ExitStack() as stack, httpx.Client(base_url=f"https://127.0.0.1:{port}", **options) as client:
        for name, flags in {"etcd": etcd, "kube-apiserver": server}.items():
            command = [program(name), *(f"--{flag}={value}" for flag, value in flags.items())]
            child = Child(name, command, folder / f"{name}.log")
            stack.callback(child.kill)

        def ready():
            with suppress(httpx.TransportError):
                return client.get("/readyz").is_success

        child.wait_until(ready)
        namespace = {"name": "clinic", "labels": {"pod-security.kubernetes.io/warn": "restricted"}}
        client.post("/api/v1/namespaces", json={"metadata": namespace}).raise_for_status()
        yield client


def objections(cluster, item):
    """The server's refusal of an object and its warnings, among them any breach of the restricted pod standard."""
    group = f"/{'apis' if '/' in item['apiVersion'] else 'api'}/{item['apiVersion']}"
    plural = next(found["name"] for found in cluster.get(group).json()["resources"] if found["kind"] == item["kind"])
    answer = cluster.post(f"{group}/namespaces/clinic/{plural}?dryRun=All&fieldValidation=Strict", json=item)
    return answer.headers.get_list("warning") + ([] if answer.is_success else [answer.json()["message"]])


@pytest.mark.parametrize(("release", "options"), [("sleepstream", []), ("a" * 53, [EVERYTHING])], ids=["plain", "all"])
def test_kubernetes_accepts_every_object_without_a_warning(cluster, release, options):
    objects = [item for item in render(*options, release=release) if item["kind"] not in ADD_ONS]
    assert len(objects) > 20
    assert [objection for item in objects for objection in objections(cluster, item)] == []


@pytest.mark.parametrize(
    ("fault", "objection"),
    [
        ("securityContext.readOnlyRoot=true", "unknown field"),
        ("securityContext.allowPrivilegeEscalation=true", "violate PodSecurity"),
    ],
)
def test_kubernetes_objects_to_a_misspelt_field_or_a_privileged_pod(cluster, fault, objection):
    deployment = next(item for item in render(f"--set={fault}") if item["kind"] == "Deployment")
    assert objection in objections(cluster, deployment)[0]
