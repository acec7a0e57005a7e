"""Read Parquet in batches. Import this only for Parquet: pyarrow is slow to load."""

import math
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from io import BufferedReader
from tempfile import TemporaryFile
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from tddi.data.batches import Batch

# Dictionary encoding hides how large rows are.
_MOST_ROWS = 4096
_BUFFER_BYTES = 2**20


def parquet_batches(stream: IO[bytes], size: float) -> Iterator[Batch]:
    """Batches of about `size` bytes."""
    with ExitStack() as cleanup:
        # The index is at the end, so what is gzipped or piped goes to disk first.
        if not (isinstance(stream, BufferedReader) and stream.seekable()):
            copy = cleanup.enter_context(TemporaryFile())
            shutil.copyfileobj(stream, copy)
            stream = copy
        try:
            rows = 0
            for table in _tables(pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False), size):
                if len(table):
                    yield Batch.of_arrow(table, rows)
                rows += len(table)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"not valid Parquet ({error})") from error


def _tables(file: pq.ParquetFile, size: float) -> Iterator[pa.Table]:
    if size == math.inf:
        yield file.read(use_threads=False)
        return
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
    for batch in file.iter_batches(min(int(size) // (row_bytes + 1) + 1, _MOST_ROWS), use_threads=False):
        yield pa.Table.from_batches([batch])
