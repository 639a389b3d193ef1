"""Bytecode that may be older than its source, in a process that is observed."""

import os
import py_compile
import subprocess
import sys

import pytest

OBSERVED = "from ledgerbook.tracking import recording\nrecording.install_hook()\n"


@pytest.fixture
def edited(tmp_path):
    """A folder whose module was edited in the second of its compilation, and kept its size."""
    (tmp_path / "src").mkdir()
    module = tmp_path / "src/sizes.py"
    module.write_text("N = 1\n")
    then = module.stat().st_mtime_ns
    py_compile.compile(str(module), invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    module.write_text("N = 2\n")
    os.utime(module, ns=(then, then))
    return tmp_path


def printed(folder, code):
    return subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True).strip()


def test_an_import_gets_the_edit_that_python_alone_misses(edited):
    code = "from src import sizes\nprint(sizes.N)"
    assert [printed(edited, code), printed(edited, OBSERVED + code)] == ["1", "2"]


def test_a_copy_of_the_folder_takes_the_bytecode_along(edited):
    printed(edited, OBSERVED + "import os, shutil\nshutil.copytree(os.path.abspath('src'), 'copy')")
    assert len(list(edited.glob("*/__pycache__/sizes.*.pyc"))) == 2
