"""Reads the original stories of Reuters-21578, from which Keras's rows were made."""

import re
import tarfile
from collections import Counter
from typing import NamedTuple

SMALLEST_TOPIC = 15


class Story(NamedTuple):
    topics: list[str]
    title: str
    body: str | None


def _part(name, story):
    found = re.search(rf"(?s)<{name}>(.*?)</{name}>", story)
    return found and found[1]


def read_stories(archive):
    """All the stories, in the order of the files."""
    with tarfile.open(archive) as files:
        texts = {x.name: files.extractfile(x).read() for x in files if x.name.endswith(".sgm")}
    whole = b"".join(texts[name] for name in sorted(texts)).decode("latin-1")
    return [
        Story(re.findall("<D>(.*?)</D>", _part("TOPICS", x)), _part("TITLE", x), _part("BODY", x))
        for x in re.findall(r"(?s)<REUTERS.*?</REUTERS>", whole)
    ]


def places_of_rows(stories):
    """For each of Keras's rows, the place of its story: one whose first topic is not rare."""
    sizes = Counter(story.topics[0] for story in stories if story.topics)
    return [at for at, x in enumerate(stories) if x.topics and sizes[x.topics[0]] >= SMALLEST_TOPIC]
