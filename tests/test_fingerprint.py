import pytest

from ledgerbook.project.fingerprints import code_digest, imported_code

SOURCE = """
class Box:
    def show(self, width=0, *rest, flag=None):
        return (f"{self!r:>{width}} and {rest[0]:.2f}" f'{flag}' "é"
                if not rest else [x for x in rest])
"""


def test_the_digest_is_the_same_on_every_python():
    assert code_digest(SOURCE) == "4a117984e57c1800db7b7d02fd074e83fc435575f6516c3166bf2c7b41b09e63"


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("x = (1 +\n  2)  # why", "x = 1 + 2", True),
        ("def f():\n  'Says.'\n  return 'a'", 'def f():\n    return "a"', True),
        ("%time x = 1  \ny = 2 # c", "%time x = 1  \ny = 2", True),
        ("x = 1", "x = 1.0", False),
        ("x = 0", "x = False", False),
        ("x = None", "x = 'None'", False),
        ("x = '# a'", "x = '# b'", False),
        ("f'{x}'", "f'{x!r}'", False),
        ("{None: x}", "{**x}", False),
        ("match x:\n case False: 0", "match x:\n case None: 0", False),
        ("x[1:]", "x[:1]", False),
        ("%time f()", "%time g()", False),
        ("def (", "def )", False),
    ],
)
def test_only_meaning_counts(first, second, same):
    assert (code_digest(first) == code_digest(second)) is same


def test_imports_are_followed_through_packages_beside_the_notebook(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/__init__.py").write_text("from . import a")
    (tmp_path / "mine/a.py").write_text("def f():\n    from .b import g")
    (tmp_path / "mine/b.py").write_text("import json, mine.a")
    (tmp_path / "mine/unused.py").write_text("")
    assert list(imported_code(["import mine"], tmp_path)) == ["mine", "mine.a", "mine.b"]


def test_a_fit_depends_on_training_code_alone():
    modules = imported_code(["import ledgerbook.topics.training"])
    assert {"ledgerbook.topics.network", "ledgerbook.topics.optimisers"} <= modules.keys()
    assert not [name for name in modules if name.endswith(("figures", "metrics", "tables", "step"))]
