"""Several files as one table: which of them are data, and what their paths say of their domains."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from urllib.parse import parse_qsl

from tddi.io.batch import Batch
from tddi.io.errors import blaming, listed
from tddi.io.files import File
from tddi.io.formats import READERS, document
from tddi.io.records import json_batches
from tddi.io.roles import find_column

_HIDDEN = re.compile(r"(^|/)(\.|__MACOSX/|_SUCCESS$|_temporary/)")
_NOTES = re.compile(r"(^|/)(((?i:readme|metadata)|LICEN[CS]E)(\.\w+)?|(manifest|state|dataset_\w+)\.json)$")
_SHARD = re.compile(r"part[-_.]?\d.*|.*\d+-of-\d+.*|\d{3,}")
_HELD_OUT = {"test", "dev", "val", "valid", "validation"}
_DOCUMENTS = ("", ".txt", ".text", ".md", ".eml")


def suffix_of(name: str) -> str:
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def data_among(files: Sequence[File], suffix: str | None) -> list[File]:
    """Those of a folder's files that are data: of one split, and neither hidden nor notes about the others."""
    files, kinds = [own for own in files if not _HIDDEN.search(own.name)], [suffix] if suffix else [*READERS]
    files = [own for own in files if not _NOTES.search(own.name)] or files
    found = [own for own in files if suffix_of(own.name) in kinds]
    if not suffix and all(suffix_of(own.name) in _DOCUMENTS for own in found):
        found = [own for own in files if suffix_of(own.name) in (_DOCUMENTS if "/" in own.name else kinds)]
    counts = Counter(suffix_of(own.name) for own in found)
    if 2 * counts[".json"] > len(found):
        found = [own for own in found if suffix_of(own.name) == ".json"]
    elif counts[".json"]:
        raise ValueError(f"holds files of the formats {listed(counts)}; choose one with --format")
    if not found:
        raise ValueError(f"holds no files of data; expected {', '.join(kinds)}")
    return _of_one_split(found)


def _of_one_split(files: list[File]) -> list[File]:
    """Files are of splits if some are named exactly so, or if every name holds one. `book_train` may be a domain."""
    words = [set(re.split(r"[/_.-]", own.name.lower())) for own in files]
    parts = {part for own in files for part in re.split(r"[/.]", own.name.lower())}
    named = set().union(*words) if all(own & {"train", *_HELD_OUT} for own in words) else parts
    if (split := files[0].options.split) is None and not ("train" in named and named & _HELD_OUT):
        return files
    wanted = set(re.split(r"[_.-]", (split or "train").lower()))
    if not (chosen := [own for own, its in zip(files, words, strict=True) if wanted <= its]):
        raise ValueError(f"no file is of the split {split!r}")
    return chosen


def folder_batches(files: Sequence[File], domains_from_paths: bool) -> Iterator[Batch]:
    """Where files lie in several folders, a folder is a domain; otherwise each file is one.

    In a folder of a domain that holds several text files, each is one document.
    """
    paths = [PurePosixPath(own.name).parts for own in files]
    shared = next(
        (depth for depth, parts in enumerate(zip(*paths, strict=False)) if len(set(parts)) > 1), len(paths[0]) - 1
    )
    tops = [parts[shared] if len(parts) > shared + 1 else None for parts in paths]
    are_documents, spellings = max(Counter(filter(None, tops)).values(), default=0) > 1, dict[str, str]()
    for file, parts, top in zip(files, paths, tops, strict=True):
        suffix = suffix_of(file.name)
        # Spark and Hive write a column's value as a folder's name.
        extra = dict(parse_qsl("&".join(parts[:-1]).replace("+", "%2B")))
        domain = top or (None if _SHARD.fullmatch(_stem(file.name)) else _stem(file.name))
        with blaming(file.name):
            if suffix == ".json":
                batches = json_batches(file.blocks(), among_others=True)
            else:
                is_document = suffix in _DOCUMENTS and (are_documents or suffix not in READERS)
                batches = (document if is_document else READERS[suffix])(file)
            for batch in filter(None, batches):
                is_record = suffix == ".json" and len(batch) == 1 and not top
                implied = {"domain": domain} if domains_from_paths and domain and not (extra or is_record) else {}
                implied |= {"file": file.name} if "file" in file.expected else {}
                added = {
                    name: [cell] * len(batch)
                    for name, cell in (implied | extra).items()
                    if not find_column(batch.columns, name)
                }
                columns = {
                    spellings.setdefault(name.casefold(), name): own for name, own in (batch.columns | added).items()
                }
                yield replace(batch, columns=columns, units=[f"{file.name}, {batch.units[0]}"] * len(batch))


def _stem(name: str) -> str:
    return PurePosixPath(re.sub(r"(?i)\.gz$", "", name)).stem
