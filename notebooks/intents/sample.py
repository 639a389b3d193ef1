"""Generated requests, for when the real ones are out of reach. Words and intents are invented."""

from itertools import product

import numpy as np

from ledgerbook.arrays import Integers
from ledgerbook.errors import InputError

from intents.corpus import Texts

_SMALLEST_CLASS = 20
_N_FILLERS = 40
_N_KEYWORDS = 6
_WORDS = [
    "".join(letters) for letters in product("bdgklmnprstv", "aeiou", "dlmnrs", "aeiou", "klnt")
]


def _request(random: np.random.Generator, keywords: Integers) -> str:
    fillers = random.integers(_N_FILLERS, size=2 + int(random.lognormal(1.4, 0.6)))
    # A large prime spreads neighbouring indices over unlike words.
    indices = random.permutation([*fillers, *(_N_FILLERS + keywords)]) * 7919 % len(_WORDS)
    return " ".join(_WORDS[index] for index in indices)


def generate_texts(n_rows: int, n_classes: int, seed: int) -> tuple[Texts, Texts]:
    """Return training and test rows, 80:20. Classes are unequal, and neighbours share keywords."""
    spare = n_rows - _SMALLEST_CLASS * n_classes
    if not 2 <= n_classes <= 500 or spare < 0:
        raise InputError(
            f"Generated requests need 2 to 500 classes, and {_SMALLEST_CLASS} rows a class or "
            f"more. They were given {n_classes} classes and {n_rows} rows."
        )
    random = np.random.default_rng(seed)
    popularity = np.linspace(3, 1, n_classes)
    sizes = _SMALLEST_CLASS + random.multinomial(spare, popularity / popularity.sum())
    labels = np.repeat(np.arange(n_classes), sizes)
    texts = []
    for label in labels:
        meant = (label + (random.random(random.integers(1, 5)) < 0.2)) % n_classes
        keywords = meant * _N_KEYWORDS + random.integers(_N_KEYWORDS, size=len(meant))
        texts.append(_request(random, keywords).capitalize() + random.choice(["?", "."]))
    names = [f"intent_{label + 1:0{len(str(n_classes))}}" for label in range(n_classes)]
    corpus = Texts([f"generated-{row}" for row in range(n_rows)], texts, labels, names)
    held_out = np.arange(n_rows) % 5 == 4
    return corpus.take(np.flatnonzero(~held_out)), corpus.take(np.flatnonzero(held_out))


def generate_out_of_scope(n_rows: int, seed: int) -> list[str]:
    """Return requests whose keywords belong to no generated intent."""
    random = np.random.default_rng([seed, 1])
    return [_request(random, random.integers(3000, 8000, size=2)) for _ in range(n_rows)]
