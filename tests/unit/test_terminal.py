"""Progress on a terminal and in a log."""

import os
import pty
import subprocess
import sys

SCRIPT = """
import sys, time
from pathlib import Path
from ledgerbook import terminal
terminal._SECONDS_A_LINE = float(sys.argv[2])
log = Path(sys.argv[1])
log.touch()
with terminal.following("fit", log), log.open("a") as file:
    for number in range(1, 201):
        print(f"{number} of 200", file=file, flush=True)
        time.sleep(0.008)
"""


def command(tmp_path, seconds):
    return [sys.executable, "-c", SCRIPT, tmp_path / f"log{seconds}", str(seconds)]


def test_a_log_gets_the_first_lines_then_a_few_and_the_last(tmp_path):
    rare, often = (
        subprocess.check_output(command(tmp_path, seconds), text=True).splitlines()
        for seconds in (1000, 0)
    )
    assert rare == [f"    fit · {number} of 200" for number in [*range(1, 11), 200]]
    assert len(rare) < len(often) < 200
    assert often[-1] == rare[-1]


def test_on_a_terminal_each_line_replaces_the_last(tmp_path):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(command(tmp_path, 0), stdout=theirs, env=environment, check=True)
    shown = os.read(ours, 100_000).decode()
    os.close(ours)
    os.close(theirs)
    assert shown.count(" of 200") > 2
    assert shown.count("\n") <= 1
