"""torch and TensorFlow can crash a process that loads both, so these tests get their own."""

import sys

import pytest

from helpers import REPOSITORY, call


@pytest.mark.parametrize(
    "file", sorted(REPOSITORY.glob("tests/with_torch/test_*.py")), ids=lambda x: x.stem
)
def test_in_a_process_without_tensorflow(file):
    output = call(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", file], REPOSITORY
    )
    assert " passed" in output
    if skipped := [line for line in output.splitlines() if line.startswith("SKIPPED")]:
        pytest.skip(f"the rest passed, but {'; '.join(skipped)}")
