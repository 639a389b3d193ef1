import pytest

from ledgerbook.project.fingerprints import code_digest, digest_without_messages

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


def test_the_wording_of_an_error_does_not_count_in_the_library_but_its_condition_does():
    source = "if n < 2:\n    raise ValueError(f'{n} is too few')"
    reworded = source.replace("is too few", "will not do")
    assert digest_without_messages(source) == digest_without_messages(reworded)
    assert digest_without_messages(source) != digest_without_messages(source.replace("2", "3"))
