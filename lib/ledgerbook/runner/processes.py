"""Ends a child process together with everything that it started."""

import contextlib
import os
import signal
import subprocess
import time


def stop_group(leader: subprocess.Popen[bytes]) -> None:
    """End the child's process group.

    It must lead its own, in which its workers stay after it has died.
    """
    if os.name == "nt":
        leader.kill()
        return
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader.pid, signal.SIGTERM)
        # A moment's grace lets joblib's tracker free the workers' shared memory.
        for _ in range(10):
            time.sleep(0.05)
            leader.poll()
            os.killpg(leader.pid, 0)
        os.killpg(leader.pid, signal.SIGKILL)
    leader.wait()


def stop_leftovers(leader: subprocess.Popen[bytes]) -> None:
    """Tell what a finished child has left running to end, without waiting for it."""
    if os.name != "nt":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader.pid, signal.SIGTERM)
