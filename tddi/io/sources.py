"""Whatever a user names or passes as data, in batches."""

import glob
import os
import sys
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from tddi.io.batch import Batch
from tddi.io.download import RECIPE_BOX, cached_recipe_box
from tddi.io.files import File
from tddi.io.folders import data_among, folder_batches, suffix_of
from tddi.io.formats import MOST_ROWS, READERS, arrow_batch, on_disk
from tddi.io.hub import is_hub_name, read_from_hub
from tddi.io.layout import Columns, is_table

BATCH_BYTES = 2**19


def batches_of(
    source: Any,
    options: Columns,
    expected: Sequence[str] = (),
    file_format: str | None = None,
    size: int = BATCH_BYTES,
    domains_from_paths: bool = True,
) -> Iterator[Batch]:
    """Batches of about `size` bytes, none of them empty. `file_format` takes the place of a file's suffix."""
    if isinstance(source, str) and is_hub_name(source):
        source = read_from_hub(source, options.hub_config, options.split)
    elif options.hub_config is not None:
        raise ValueError("only Hugging Face Hub data sets have a --hub_config")
    if is_table(source):
        return filter(None, _table_batches(source))
    file = partial(File, options=options, expected=expected, size=size)
    suffix = file_format and suffix_of(f"data.{file_format}")
    if source == "-":
        return _file_batches(
            file(f"data.{file_format}", lambda: nullcontext(sys.stdin.buffer), is_pipe=True), domains_from_paths
        )
    paths = [path for own in (source if isinstance(source, list | tuple) else [source]) for path in _paths(own)]
    if len(paths) == 1 and not paths[0].is_dir():
        (path,) = paths
        if path.is_file() and not path.stat().st_size:
            raise ValueError("the file is empty")
        name = f"data.{file_format}" if file_format else path.name
        return _file_batches(file(name, partial(path.open, "rb"), is_pipe=not path.is_file()), domains_from_paths)
    root = Path(os.path.commonpath([os.path.abspath(path) for path in paths]))  # noqa: PTH100, since links keep their names
    inside = (sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path] for path in paths)
    files = [
        file(Path(os.path.relpath(own, root)).as_posix(), partial(own.open, "rb")) for group in inside for own in group
    ]
    if any(map(Path.is_dir, paths)):
        files = data_among(files, suffix)
    elif unknown := [own.name for own in files if suffix_of(own.name) not in READERS]:
        raise ValueError(f"{unknown[0]} is of an unsupported type; expected {', '.join(READERS)}")
    return folder_batches(files, domains_from_paths)


def _paths(source: Any) -> list[Path]:
    if source == RECIPE_BOX:
        return [cached_recipe_box(lambda path: Batch.joined(list(batches_of(path, Columns()))))]
    path = Path(source).expanduser()
    # Path("") is the working directory, which an unset shell variable should not select.
    if source != "" and path.exists():
        return [path]
    if not (matches := source != "" and sorted(glob.glob(str(path), recursive=True))):  # noqa: PTH207, since it may be absolute
        raise FileNotFoundError("no such file or folder")
    return list(map(Path, matches))


def _file_batches(file: File, domains_from_paths: bool) -> Iterator[Batch]:
    if (suffix := suffix_of(file.name)) == ".zip":
        with on_disk(file) as path, zipfile.ZipFile(path) as archive:
            names = [own.filename for own in archive.infolist() if not own.is_dir()]
            members = [
                File(name, partial(archive.open, name), file.options, file.expected, file.size) for name in names
            ]
            try:
                yield from folder_batches(data_among(members, None), domains_from_paths)
            except RuntimeError as error:  # a password, or a compression method that zipfile lacks
                raise ValueError(f"cannot unpack the zip ({error})") from error
    elif suffix not in READERS:
        cause = "a pipe needs --format" if file.is_pipe else "unsupported file type"
        raise ValueError(f"{cause}; expected {', '.join(READERS)} or .zip, plain or with .gz")
    elif file.options.split is not None:
        raise ValueError(f"only folders and Hub data sets have splits, but got the split {file.options.split!r}")
    else:
        yield from filter(None, READERS[suffix](file))


def _table_batches(table: Any) -> Iterator[Batch]:
    if isinstance(table, dict):
        raise TypeError(f"data holds the splits {list(table)}; pass one of them")
    if hasattr(table, "iloc"):
        for start in range(0, len(table), MOST_ROWS):
            part = table.iloc[start : start + MOST_ROWS]
            yield Batch.counted({str(name): _pandas_cells(cells) for name, cells in part.items()}, start)
    elif isinstance(table, pa.Table):
        yield arrow_batch(table, 0, {})
    elif hasattr(table, "with_format"):
        for number, part in enumerate(table.with_format("arrow").iter(MOST_ROWS)):
            yield arrow_batch(part, number * MOST_ROWS, table.features.to_dict() if table.features else {})
    else:
        raise TypeError(f"a {type(table).__name__} is not read; pass a pandas DataFrame, a Dataset or an Arrow table")


def _pandas_cells(series: Any) -> Any:
    if series.dtype.kind in "iuf":
        return pa.chunked_array([pa.array(series)])
    return series.astype(object).where(series.notna(), None).tolist()
