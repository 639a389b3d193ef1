"""torch and TensorFlow can crash a process that loads both, so these tests get their own."""

import sys

import pytest

from helpers import REPOSITORY, call


def test_in_a_process_without_tensorflow():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/with_torch"]
    output = call(command, REPOSITORY)
    assert " passed" in output
    if skipped := [line for line in output.splitlines() if line.startswith("SKIPPED")]:
        pytest.skip(f"the rest passed, but {'; '.join(skipped)}")
