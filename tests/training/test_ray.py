import ipaddress
import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest

from fewlabel_learning.embedding.engines import LOCAL, Threads
from fewlabel_learning.versions.registry import Registry
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_store.project import Project
from fewlabel_training.cluster import ray_cluster as connecting
from tests import samples
from tests.ray_nodes import add_node, ray_cluster


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster() as started:
        yield started


def fewlabel(*arguments):
    command = [sys.executable, "-m", "fewlabel", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240)


def test_predict_writes_the_file_of_one_process_and_only_json_to_stdout(
    cluster, cli, text_template, tmp_path
):
    texts = [text for text, _ in samples.tickets(700)]
    texts[3], texts[300], texts[699] = " ", "a\0b", "refund " * 9000
    data = samples.write_csv(tmp_path / "new.csv", ["id", "text"], enumerate(texts))
    predict = ("predict", data, "-p", text_template, "-o", tmp_path / "out.csv", "--json")
    alone, written = cli(*predict).json, (tmp_path / "out.csv").read_bytes()
    (tmp_path / "out.csv").unlink()
    ran = fewlabel(*predict, "--ray", cluster.address)
    assert ran.stderr.splitlines()[0] == "Ray nodes: 2. CPUs: 2."
    assert json.loads(ran.stdout) == alone
    assert (alone["rows"], alone["unreadable"], alone["truncated"]) == (700, 2, 1)
    assert (tmp_path / "out.csv").read_bytes() == written


def test_train_stores_the_vectors_of_one_process_and_not_the_address(
    cluster, cli, tmp_path, monkeypatch
):
    np.save("pool.npy", np.random.default_rng(0).normal(size=(300, 6)))
    cli("add", "pool.npy", "-p", "alone")
    shutil.copytree("alone", "ray")
    cli("train", "-p", "alone", "--no-adapter")
    monkeypatch.setenv("FEWLABEL_RAY", cluster.address)
    monkeypatch.delattr(Threads, "encode")
    assert cli("train", "-p", "ray", "--no-adapter", "--json").json["promoted"]
    [alone], [on_ray] = ((tmp_path / each / "vectors").glob("*.f32") for each in ("alone", "ray"))
    assert (on_ray.name, on_ray.read_bytes()) == (alone.name, alone.read_bytes())
    manifest = Registry(Project(tmp_path / "ray")).folder() / "manifest.json"
    assert cluster.address not in manifest.read_text()


def test_the_cluster_listens_on_loopback_only(cluster):
    listening = []
    for node in cluster.list_all_nodes():
        for _, process in node.live_processes():
            for each in (psutil.Process(process.pid), *psutil.Process(process.pid).children(True)):
                with suppress(psutil.NoSuchProcess):  # Ray ends idle workers when it likes.
                    ports = (one for one in each.net_connections() if one.status == "LISTEN")
                    listening += [one.laddr.ip.removeprefix("::ffff:") for one in ports]
    assert {ipaddress.ip_address(each).is_loopback for each in listening} == {True}


@pytest.mark.slow
def test_a_stream_survives_a_killed_node_and_needs_no_shared_files(
    cluster, image_project, monkeypatch
):
    import ray

    from fewlabel_training.cluster import ray_engine

    monkeypatch.setattr(ray_engine, "CHUNKS_PER_CPU", 8)
    with closing(Project(image_project)) as project:
        encoder = Bundle.load(Registry(project).folder()).encoder
    chunks = [
        (at, [samples.picture("red", 8 * at + row) for row in range(8)] + [b"broken"] * (at % 2))
        for at in range(24)
    ]
    expected, found, read = list(LOCAL.encode(encoder, chunks)), [], []

    def stream():
        shutil.rmtree(image_project)
        for chunk in chunks:
            read.append(chunk)
            assert len(read) - len(found) <= 2 * 8
            yield chunk

    with connecting.connected(cluster.address) as engine:
        # With the head's CPU taken, all the work so far is on the node that dies.
        hold = ray.util.placement_group([{"CPU": 1, "node:__internal_head__": 0.01}])
        assert hold.wait(60)
        for result in engine.encode(encoder, stream()):
            found.append(result)
            if len(found) == 1:
                [node] = cluster.worker_nodes
                cluster.remove_node(node, allow_graceful=False)
                ray.util.remove_placement_group(hold)
    assert [tag for tag, _ in found] == list(range(24))
    assert list(found[1][1].refusals) == [8]
    np.testing.assert_equal(*([vars(each) for _, each in run] for run in (found, expected)))


def test_a_node_that_lacks_fewlabel_is_named_before_any_work(
    cluster, cli, text_template, tmp_path, monkeypatch
):
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden" / "fewlabel_learning.py").write_text("raise ImportError('not installed')")
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path / "hidden"), prepend=os.pathsep)
        add_node(cluster)
    data = samples.ticket_csv(tmp_path / "new.csv", 3, labeled=0)
    ran = cli("embed", data, "-p", text_template, "-o", "out.npy", "--ray", cluster.address)
    assert ran.code == 1
    assert "node at 127.0.0.1 cannot import fewlabel (not installed)" in ran.err
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.slow
def test_a_port_that_is_not_rays_is_given_up(text_project, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_py_gcs_connect_timeout_s", "1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        ran = fewlabel("train", "-p", text_project, "--ray", address, "--json")
    assert f"Cannot join the Ray cluster at {address}" in json.loads(ran.stdout)["error"]["message"]
    assert "Traceback" not in ran.stderr


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("127.0.0.1:{port}", "No Ray cluster answers at 127.0.0.1"),
        ("ray://127.0.0.1:{port}", "does not work over ray://"),
        ("local", "HOST:PORT"),
        ("127.0.0.1:http", "HOST:PORT"),
    ],
)
def test_a_wrong_address_gets_a_plain_error(cli, text_project, address, message):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ran = cli(
            "train", "-p", text_project, "--ray", address.format(port=closed.getsockname()[1])
        )
    assert ran.code == 1
    assert message in ran.err


def test_a_missing_extra_gets_the_install_command(cli, text_project, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    ran = cli("train", "-p", text_project, "--ray", "auto")
    assert ran.code == 1
    assert 'pip install ".[ray]"' in ran.err
