"""Knowing a folder by its content, on a mount that is slow and now and then fails."""

import errno
import hashlib
import threading
import time

import pytest

from ledgerbook import files
from ledgerbook.errors import LedgerbookError
from ledgerbook.inputs import digests
from ledgerbook.inputs.digests import UNREADABLE, Digests

EXPECTED = {"a": hashlib.sha256(b"rows").hexdigest()}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGERBOOK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(files, "_WAITS", (0, 0))
    (tmp_path / "a").write_bytes(b"rows")
    return tmp_path


@pytest.fixture
def failures(monkeypatch):
    """The errors, by number, that the next reads end in."""
    waiting = []

    def read(path):
        if waiting:
            raise OSError(waiting.pop(), "It failed")
        return files.file_digest(path)

    monkeypatch.setattr(digests, "file_digest", read)
    return waiting


def test_a_passing_error_is_retried(folder, failures):
    failures += [errno.EIO, errno.ESTALE]
    assert Digests(folder).of(["a", "absent"]) == EXPECTED
    assert failures == []


def test_no_error_is_remembered_as_a_files_identity(folder, failures):
    failures += [errno.EIO] * 3
    with pytest.raises(LedgerbookError, match=r"a could not be read in 3 tries \(It failed\)"):
        Digests(folder).of(["a"])
    failures.append(errno.EACCES)
    assert Digests(folder).of(["a"]) == {"a": UNREADABLE}
    assert Digests(folder).of(["a"]) == EXPECTED


def test_a_file_is_read_again_only_if_it_was_touched(folder, failures):
    time.sleep(0.05)  # One that has only just been written is not remembered.
    Digests(folder).of(["a"])
    failures.append(errno.EACCES)
    assert Digests(folder).of(["a"]) == EXPECTED
    assert failures.pop()
    (folder / "a").write_bytes(b"other")
    assert Digests(folder).of(["a"]) != EXPECTED


def test_a_slow_disks_files_are_looked_at_side_by_side_and_with_progress(
    folder, monkeypatch, capsys
):
    eight_at_once = threading.Barrier(8, timeout=30)
    names = [str(number) for number in range(2000)]

    def look(_, name):
        if name == "0":
            time.sleep(0.2)
        elif int(name) in range(0, 9 * digests._FILES_A_TASK, digests._FILES_A_TASK):
            eight_at_once.wait()
        return 0, 0, 0, 0, name

    monkeypatch.setattr(digests, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(Digests, "_look", look)
    assert list(Digests(folder).of(names).values()) == names
    assert "of 2,000 files" in capsys.readouterr().err
