"""Steps that do not need each other run at the same time, within `--jobs`."""

import signal

import psutil
import pytest

from helpers import (
    executed,
    is_alive,
    ledgerbook,
    search_path,
    started,
    toy_project,
    values,
    wait_for,
)

# Neither step ends until it has seen the other. Each job then notes when it worked.
MEETING = """import os, pathlib, time
folder = pathlib.Path(os.environ["MEET"])
(folder / step.name).touch()
for _ in range(600):
    if len(os.listdir(folder)) > 1:
        break
    time.sleep(0.1)
step.record(f"{step.name}.met", len(os.listdir(folder)) > 1, "Whether they met")"""
JOBS = """import time
def wait(work, name):
    began = time.time()
    time.sleep(0.4)
    (work.folder / "span").write_text(f"{began} {time.time()}")
step.cached(wait, [dict(name=f"{step.name} {n}") for n in range(4)])"""
SPAN = "import time\nstep.record(f'{{step.name}}.{}', time.time(), 'When')"


def test_steps_overlap_and_their_jobs_together_keep_the_limit(tmp_path):
    cells = {"meet": MEETING, "jobs": JOBS, "end": SPAN.format("end")}
    steps = {"a": ({}, cells), "b": ({}, cells)}
    steps["c"] = {"alone": True}, {"begin": SPAN.format("begin")}
    root = toy_project(tmp_path / "toy", steps)
    (tmp_path / "meet").mkdir()
    said = ledgerbook(root, "run", "--jobs", "2", MEET=str(tmp_path / "meet"))
    found = {key: entry["value"] for key, entry in values(root).items()}
    assert found["toy.a.met"] and found["toy.b.met"]
    assert found["toy.c.begin"] > max(found["toy.a.end"], found["toy.b.end"])
    spans = [list(map(float, x.read_text().split())) for x in root.glob("runs/_store/*/*/span")]
    assert max(sum(x <= began < y for x, y in spans) for began, _ in spans) == 2
    assert "toy.a · wait: 4 of 4 fits" in said


def test_a_failure_lets_the_other_step_finish_and_starts_no_new_one(tmp_path):
    failed = "../runs/laptop/_failed/toy.a.ipynb"
    patient = f"import os, time\nwhile not os.path.exists('{failed}'):\n    time.sleep(0.1)"
    steps = {"a": ({}, {"x": "1 / 0"}), "b": ({}, {"x": patient}), "c": ({"needs": ["b"]}, {})}
    said = ledgerbook(root := toy_project(tmp_path, steps), "run", "--jobs", "2", status=1)
    assert sorted(executed(said)) == ["toy.a", "toy.b"]
    assert "ZeroDivisionError" in said.rpartition("Error: toy.a failed")[2]
    assert [x.name for x in root.glob("runs/laptop/toy.*")] == ["toy.b"]


def test_ctrl_c_ends_every_kernel_even_one_that_waits(tmp_path):
    hold = "import time\nopen(step.name + '.held', 'w')\ntime.sleep(600)"
    steps = {"a": ({}, {"x": hold}), "b": ({}, {"x": hold}), "c": ({"needs": ["a"]}, {})}
    root = toy_project(tmp_path, steps)
    with started(root, "run", "--jobs", "2") as command:
        wait_for(lambda: len(list(root.glob("notebooks/*.held"))) == 2)
        kernels = psutil.Process(command.pid).children()
        command.send_signal(signal.SIGINT)
        assert command.wait(60) == 130
        assert "Stopped in toy.a, toy.b" in command.stdout.read()
    assert (len(kernels), any(map(is_alive, kernels))) == (3, False)


# Takes one of the kernel's ports just before the kernel does, as another process might.
TAKE_A_PORT = """import json, pathlib, socket, sys
starts = pathlib.Path(__file__).with_name("starts")
if "ipykernel_launcher" in sys.orig_argv:
    print("start", file=starts.open("a"), flush=True)
    if len(starts.read_text().split()) <= {}:
        connection = json.load(open(sys.orig_argv[sys.orig_argv.index("-f") + 1]))
        taken = socket.create_server(("127.0.0.1", connection["shell_port"]))
"""


@pytest.mark.parametrize(("n_taken", "status"), [(1, 0), (2, 1)])
def test_a_kernel_whose_port_is_taken_gets_one_more_start(tmp_path, n_taken, status):
    root = toy_project(tmp_path / "toy", {"a": ({}, {"end": SPAN.format("end")})})
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(TAKE_A_PORT.format(n_taken))
    said = ledgerbook(root, "run", status=status, PYTHONPATH=search_path(site))
    assert (site / "starts").read_text().split() == ["start", "start"]
    assert ("The kernel did not start" in said) is bool(status)
    assert ("Address already in use" in said) is bool(status)
