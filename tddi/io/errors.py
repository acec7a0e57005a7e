"""Turn whatever goes wrong while reading into one line that names the source."""

import gzip
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice

from tddi.io.layout import name_of

_DAMAGED_ARCHIVE = (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error)
_MOST_NAMES_LISTED = 20


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Re-raise a reading error as a `ValueError` or an `OSError` worded `source: cause`."""
    source = name_of(source)
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(f"{source}: not {error.encoding} text; name its encoding, as in --encoding cp1251") from error
    except _DAMAGED_ARCHIVE as error:
        raise ValueError(f"{source}: the archive is truncated or damaged ({one_line(error)})") from error
    except (RecursionError, ValueError) as error:
        raise ValueError(f"{source}: {one_line(error)}") from error
    except OSError as error:
        # Subclasses from other libraries take other arguments.
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
        raise kind(f"{source}: {error.strerror or one_line(error)}") from error


def one_line(error: BaseException) -> str:
    """The error's message without line breaks."""
    return " ".join(str(error).splitlines()) or type(error).__name__


def listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, islice(names, _MOST_NAMES_LISTED))) + ", ..." * (len(names) > _MOST_NAMES_LISTED)
