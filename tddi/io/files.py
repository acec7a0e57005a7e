"""One file, or standard input, as bytes or as blocks of lines."""

import codecs
import gzip
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from tddi.io.layout import Columns

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


@dataclass(frozen=True)
class File:
    """A file, and how to read it.

    Attributes:
        name: Its path, whose suffix says its format.
        expected: Names of columns, by which a header is told from a title.
        size: About how many bytes make a batch.
    """

    name: str
    opener: Callable[[], AbstractContextManager[Any]]
    options: Columns
    expected: Sequence[str]
    size: int
    is_pipe: bool = False

    @contextmanager
    def open(self) -> Iterator[Any]:
        with self.opener() as stream:
            yield gzip.GzipFile(fileobj=stream) if self.name.lower().endswith(".gz") else stream

    def blocks(self) -> Iterator[bytes]:
        """Whole lines in UTF-8, each ending in a line feed. From a pipe, a block is what has arrived."""
        encoding = codecs.lookup(self.options.encoding or ("utf-8" if self.is_pipe else self._encoding())).name
        with self.open() as stream:
            parts = iter(partial(stream.read1 if self.is_pipe else stream.read, self.size), b"")
            pending = list[bytes | memoryview]()
            for part in parts if encoding == "utf-8" else map(str.encode, codecs.iterdecode(parts, encoding)):
                # A carriage return at the very end may be the first half of a line's end.
                if cut := part.rfind(b"\n") + 1 or part.rfind(b"\r", 0, -1) + 1:
                    yield _plain(b"".join([*pending, memoryview(part)[:cut]]))
                    pending = []
                pending.append(part[cut:])
        if last := b"".join(pending):
            yield _plain(last + b"\n")

    def _encoding(self) -> str:
        """Judged by the first stretch that is not ASCII, since ASCII is the same in all but UTF-16."""
        with self.open() as stream:
            stretches = iter(lambda: stream.read(2**16), b"")
            sample = next((own for own in stretches if not own.isascii() or b"\0" in own[:2]), b"")
            sample += stream.read(2**10)
        # charset-normalizer goes by how the text looks, and may prefer another reading of valid UTF-8.
        with suppress(UnicodeDecodeError):
            if "\0" not in codecs.getincrementaldecoder("utf_8")().decode(sample + b"\n" * (len(sample) < 2**16))[:2]:
                return "utf_8"
        from charset_normalizer import from_bytes

        return getattr(from_bytes(sample, cp_isolation=_ENCODINGS).best(), "encoding", "utf_8")


def _plain(block: bytes) -> bytes:
    """With one kind of line end, and no byte-order marks, of which joined files have one each."""
    block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
    return block.removeprefix(BOM_UTF8).replace(b"\n" + BOM_UTF8, b"\n") if BOM_UTF8[0] in block else block
