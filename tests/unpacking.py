"""Opens a product to the bottom, with other libraries than those that the gate uses."""

import base64
import binascii
import gzip
import html
import io
import json
import lzma
import re
import tarfile
import zipfile
from urllib.parse import unquote

import pandas as pd
from pypdf import PdfReader


def _members(content):
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            yield from ((name, archive.read(name)) for name in archive.namelist())
    elif content.startswith(b"\xfd7zXZ"):
        yield "xz", lzma.decompress(content)
    elif content.startswith(b"\x1f\x8b"):
        yield "gzip", gzip.decompress(content)
    elif content[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            own = (x for x in archive if x.isfile() and not x.name.startswith("lib/ledgerbook"))
            yield from ((x.name, archive.extractfile(x).read()) for x in own)
    elif content.startswith(b"%PDF"):
        reader = PdfReader(io.BytesIO(content))
        text = "".join(page.extract_text() for page in reader.pages) + str(reader.metadata)
        yield "text", text.encode()
    elif content.startswith(b"PAR1"):
        yield "rows", pd.read_parquet(io.BytesIO(content)).to_csv().encode()
    else:
        joined = re.sub(rb'\\n",\s*"|\\n', b"", content)
        for block in re.findall(rb"[A-Za-z0-9+/]{200,}={0,2}", joined):
            try:
                yield "base64", base64.b64decode(block + b"==")
            except binascii.Error:
                continue


def layers(name, content):
    """Every file within the content and the content itself, each with the way to it."""
    yield name, content
    for inner, packed in _members(content):
        yield from layers(f"{name}!{inner}", packed)


def found_in(paths, pattern):
    """The matches in the files or folders. The text has lost its escapes, spaces and tags."""
    files = [x for path in paths for x in (path, *path.rglob("*")) if x.is_file()]
    assert files, paths
    found = set()
    for name, content in (x for file in files for x in layers(file.name, file.read_bytes())):
        text = html.unescape(unquote(f"{name} {content.decode(errors='ignore')}"))
        for form in (text, re.sub(r"<[^<>]*>", "", text)):
            plain = re.sub(r"[\\\s\0\u200b\xad]", "", form)
            found |= {f"{match} in {name}" for match in re.findall(pattern, plain)}
    return sorted(found)


def carried(folder):
    """The project's files that a launcher has within it, by name."""
    notebook = json.loads((folder / "launcher.ipynb").read_text())
    packed = base64.b64decode("".join(notebook["cells"][2]["source"][1:-1]))
    return dict(_members(lzma.decompress(packed)))
