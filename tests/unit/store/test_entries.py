import pytest

from ledgerbook.store.entries import Store


def test_a_build_that_fails_leaves_no_draft_to_fill_the_disk(tmp_path):
    def build(folder):
        (folder / "half").write_text("x")
        raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        Store(tmp_path).make("fits", "a", build)
    assert not list(tmp_path.rglob("half"))
