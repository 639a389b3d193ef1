"""Where stored work is done: a worker for each GPU, or a Dask cluster on loopback."""

import os
import socket
import time
from functools import partial

from helpers import cluster, toy_project
from ledgerbook.store.cluster import make_on_cluster
from ledgerbook.store.entries import Store
from ledgerbook.store.workers import make_all


def test_each_gpu_has_one_worker_which_sees_no_other(tmp_path):
    def build(folder):
        (tmp_path / f"started-{os.getpid()}").touch()
        while len(list(tmp_path.glob("started-*"))) < 2:
            time.sleep(0.05)
        (folder / "seen").write_text(f"{os.getpid()} {os.environ['CUDA_VISIBLE_DEVICES']}")

    builds = dict.fromkeys("abcde", build)
    assert sorted(make_all(Store(tmp_path), "fits", builds, 8, ["3", "5"])) == list(builds)
    seen = {path.read_text() for path in tmp_path.glob("fits/*/seen")}
    assert sorted(text.split()[1] for text in seen) == ["3", "5"]


def test_a_cluster_makes_the_work_of_a_worker_that_it_loses(tmp_path):
    def build(key, folder):
        if key == "b" and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        (folder / "pid").write_text(str(os.getpid()))

    builds, store = {key: partial(build, key) for key in "abcd"}, Store(tmp_path)
    with cluster(tmp_path) as (address, workers):
        assert sorted(make_on_cluster(address, store, "fits", builds)) == list(builds)
    makers = {int((store.find("fits", key) / "pid").read_text()) for key in builds}
    assert (tmp_path / "died").exists()
    assert makers <= {worker.pid for worker in workers}


def test_a_scheduler_that_does_not_answer_is_refused_before_any_step(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("ledgerbook.store.cluster._TIMEOUT_SECONDS", 0.2)
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{own.getsockname()[1]}"
        output = cli(
            toy_project(tmp_path, {"a": ({}, {})}), "run", "--scheduler", address, status=2
        )
    assert f"No Dask scheduler answers at {address}" in output
    assert not (tmp_path / "runs/laptop").exists()
