"""Splits a text of any script into tokens."""

import unicodedata

import regex

__all__ = ["tokens"]

# These scripts put no spaces between words, so each character is a token, as is an emoji.
_SINGLE = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{So}"
_WORD = rf"[[\p{{L}}\p{{N}}]--[{_SINGLE}]][[\p{{L}}\p{{N}}\p{{M}}]--[{_SINGLE}]]*"
_TOKEN = regex.compile(rf"{_WORD}(?:'{_WORD})?|[{_SINGLE}]\p{{M}}*", regex.VERSION1)


def tokens(text: str) -> list[str]:
    """Return the text's tokens, in lower case and without punctuation.

    >>> tokens("Where's my card?")
    ["where's", 'my', 'card']
    """
    folded = unicodedata.normalize("NFKC", text).casefold()
    return _TOKEN.findall(folded.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
