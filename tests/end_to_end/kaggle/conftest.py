import pytest

from helpers import write_files
from kaggle_server import Kaggle
from ledgerbook.inputs.datasets import cache_folder


@pytest.fixture
def kaggle(tmp_path, monkeypatch):
    """The stand-in. Whatever a test does, nothing may be meant for another host, or be public."""
    monkeypatch.setenv("LEDGERBOOK_CACHE", str(cache_folder()))
    kaggle = Kaggle(tmp_path / "kaggle")
    write_files(tmp_path, {"rows/train.csv": "a", "rows/parts/1": "b"})
    kaggle.competitions["toy-rows"] = tmp_path / "rows"
    for name, value in kaggle.environment().items():
        monkeypatch.setenv(name, value)
    yield kaggle
    kaggle.close()
    assert kaggle.faults == []
    assert all(request.is_private for request in (*kaggle.pushes, *kaggle.uploads))
