"""Looks for the known secrets in a file of any kind, and in what a small one has packed."""

import contextlib
import gzip
import io
import mmap
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from ledgerbook.gate.hiding import Secrets

# A file's bytes, or its place.
Content = bytes | Path
# A larger file is searched only for a secret's plain bytes.
_MOST_BYTES = 20_000_000
_MOST_DEPTH = 2


def size_of(content: Content) -> int:
    return content.stat().st_size if isinstance(content, Path) else len(content)


def bytes_of(content: Content) -> bytes:
    return content.read_bytes() if isinstance(content, Path) else content


def _texts_of_parquet(content: bytes) -> Iterator[bytes]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with contextlib.suppress(pa.ArrowException):
        file = pq.ParquetFile(io.BytesIO(content))
        names = [field.name for field in file.schema_arrow if "string" in str(field.type)]
        for column in file.read(names).columns if names else ():
            yield "\n".join(map(str, column.to_pylist())).encode()


def _packed_in(content: bytes) -> Iterator[bytes]:
    with contextlib.suppress(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                for member in archive.infolist():
                    if member.compress_type and member.file_size <= _MOST_BYTES:
                        yield archive.read(member)
        elif content.startswith(b"\x1f\x8b"):
            yield gzip.GzipFile(fileobj=io.BytesIO(content)).read(_MOST_BYTES)
        elif content.startswith(b"PAR1"):
            yield from _texts_of_parquet(content)


def _secret_in_bytes(content: bytes, secrets: Secrets, depth: int) -> str | None:
    # Without its zeros, the text of UTF-16 or of a NumPy array reads as any other.
    text = content.replace(b"\0", b"").decode(errors="ignore")
    if found := next(secrets.known_in(text), None):
        return found.name
    inner = _packed_in(content) if depth < _MOST_DEPTH else ()
    return next(filter(None, (_secret_in_bytes(x, secrets, depth + 1) for x in inner)), None)


def secret_in(content: Content, secrets: Secrets) -> str | None:
    """Return the name of a secret that the content holds."""
    if not secrets.names:
        return None
    if isinstance(content, bytes) or size_of(content) <= _MOST_BYTES:
        return _secret_in_bytes(bytes_of(content), secrets, 0)
    with content.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as whole:
        found = secrets.names.items()
        return next((name for x, name in found if whole.find(x.encode(errors="ignore")) >= 0), None)
