"""Where stored work is done: a worker for each GPU, or a Dask cluster on loopback."""

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from helpers import cluster, toy_project, wait_for
from ledgerbook.store.cluster import make_on_cluster
from ledgerbook.store.entries import Store
from ledgerbook.store.gpus import make_on_gpus
from ledgerbook.store.slots import Slots
from ledgerbook.store.workers import make_all

GPUS = ["3", "5"]


def test_each_gpu_has_one_worker_which_sees_no_other(tmp_path):
    def build(folder):
        (tmp_path / f"started-{os.getpid()}").touch()
        while len(list(tmp_path.glob("started-*"))) < 2:
            time.sleep(0.05)
        (folder / "seen").write_text(f"{os.getpid()} {os.environ['CUDA_VISIBLE_DEVICES']}")

    builds = dict.fromkeys("abcde", build)
    assert sorted(
        make_on_gpus(Store(tmp_path), "fits", builds, GPUS, Slots(tmp_path, 8), 8)
    ) == list(builds)
    seen = {path.read_text() for path in tmp_path.glob("fits/*/seen")}
    assert sorted(text.split()[1] for text in seen) == ["3", "5"]


def test_the_gpu_that_an_odd_fold_leaves_free_goes_to_another_step(tmp_path):
    def build(name, until, folder):
        (tmp_path / f"began-{name}").write_text(os.environ["CUDA_VISIBLE_DEVICES"])
        deadline = time.monotonic() + 60
        while not (tmp_path / f"began-{until}").exists():
            assert time.monotonic() < deadline, f"{until} never got a GPU"
            time.sleep(0.05)

    def step(waits):
        builds = {name: partial(build, name, until) for name, until in waits.items()}
        return sorted(make_on_gpus(Store(tmp_path), "folds", builds, GPUS, Slots(tmp_path, 8)))

    with ThreadPoolExecutor() as pool:
        # The first step's last fold cannot end until the second step has begun.
        first = pool.submit(step, {"a0": "a1", "a1": "a0", "a2": "b0"})
        wait_for((tmp_path / "began-a1").exists)
        assert (step({"b0": "a2"}), first.result()) == (["b0"], ["a0", "a1", "a2"])
    assert sorted((tmp_path / f"began-{x}").read_text() for x in ("a2", "b0")) == GPUS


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


def test_a_step_leaves_a_core_to_each_other_step(tmp_path):
    slots = Slots(tmp_path, 4)
    shares = [slots.for_one_step()]
    for n_running in (1, 2, 4, 9):
        slots.note_steps(n_running)
        shares.append(slots.for_one_step())
    assert shares == [4, 4, 3, 1, 1]


def test_no_worker_starts_until_there_is_room_for_it(tmp_path):
    def build(folder):
        (folder / "pid").write_text(str(os.getpid()))

    def pids(kind, n_workers):
        builds = dict.fromkeys("abcd", build)
        assert sorted(make_all(Store(tmp_path), kind, builds, lambda: n_workers, {})) == [*"abcd"]
        return {file.read_text() for file in tmp_path.glob(f"{kind}/*/pid")}

    alone, both, again = pids("alone", 1), pids("both", 2), pids("again", 1)
    assert (len(alone), len(both)) == (1, 2)
    assert again == alone < both
