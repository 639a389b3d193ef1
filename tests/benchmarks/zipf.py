"""Generated texts with a vocabulary of real size, whose words follow Zipf's law."""

import numpy as np
import pandas as pd

N_WORDS, N_CLASSES, KEYWORDS_OF_A_CLASS = 100_000, 300, 40
LETTERS = np.array(list("etaoinshrdlcumwfgypbvkjxqz"))


def _falling(n):
    return (shares := 1 / np.arange(1, n + 1)) / shares.sum()


def zipf_corpus(n_rows, seed=0):
    """A text has about 30 words, of which about one in seven is typical of its class."""
    random = np.random.default_rng(seed)
    lengths = 2 + random.poisson(np.log10(np.arange(N_WORDS) + 2))
    letters = "".join(random.choice(LETTERS, lengths.sum(), p=_falling(len(LETTERS))))
    ends = lengths.cumsum()
    words = np.array([letters[end - n : end] for end, n in zip(ends, lengths, strict=True)], object)
    keywords = random.integers(200, N_WORDS, (N_CLASSES, KEYWORDS_OF_A_CLASS))

    labels = random.permutation(np.arange(n_rows) % N_CLASSES)
    sizes = 5 + random.poisson(random.gamma(4, 25 / 4, n_rows))
    drawn = random.choice(N_WORDS, sizes.sum(), p=_falling(N_WORDS))
    ranks = random.choice(KEYWORDS_OF_A_CLASS, len(drawn), p=_falling(KEYWORDS_OF_A_CLASS))
    is_typical = random.random(len(drawn)) < 1 / 7
    drawn = np.where(is_typical, keywords[labels.repeat(sizes), ranks], drawn)
    texts = [" ".join(text) for text in np.split(words[drawn], sizes.cumsum()[:-1])]
    return pd.DataFrame({"text": texts, "label": [f"class {label}" for label in labels]})
