"""Turn whatever goes wrong while reading into one line that names the source."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

_DAMAGED_ARCHIVE = (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error)


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Re-raise a reading error as a `ValueError` or an `OSError` worded `source: cause`."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(f"{source}: not UTF-8 text; save it again as UTF-8") from error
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
