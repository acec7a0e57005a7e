"""A saved model as a repository on the Hugging Face Hub."""

import copy
import json
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tddi.persistence.card import needed_parts, with_card
from tddi.persistence.folder import MANIFEST, read_summary

_README = "README.md"
_TENSORS = f"tensors-{'[0-9a-f]' * 16}.safetensors"


def push(
    model: Any,
    repo: str,
    *,
    private: bool = True,
    revision: str | None = None,
    commit_message: str = "Upload the model",
    token: str | bool | None = None,
    endpoint: str | None = None,
) -> str:
    """Put a model and its card in a repository with one commit, and return the commit's hash.

    Args:
        repo: `owner/name`, or a name under your own account. It is made if it does not exist.
        private: A public repository takes False, whether it is new or not. A private one is never made public.
        revision: The branch, which is made if it does not exist. By default the main one.
        token, endpoint: By default those that `huggingface_hub` is set up with.
    """
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

    model = copy.copy(model)  # the files and the card must be of one moment
    if model.pending:
        raise RuntimeError(
            f"the model holds {model.pending:,} pending sequences, which anyone with its files could read; "
            "call flush() first"
        )
    api = HfApi(endpoint=endpoint, token=token, library_name="tddi")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model.save(folder)
        repo = api.create_repo(repo, private=private, exist_ok=True).repo_id
        if private and not api.model_info(repo).private:
            raise ValueError(f"{repo} is public, and a model reveals parts of its data; pass private=False to publish")
        if revision is not None:
            api.create_branch(repo, branch=revision, exist_ok=True)
        before = api.model_info(repo, revision=revision)
        old, readme = [file.rfilename for file in before.siblings or ()], None
        if _README in old:
            path = api.hf_hub_download(repo, _README, revision=before.sha, cache_dir=folder / "cache")
            readme = Path(path).read_text("utf-8")
        (folder / _README).write_text(with_card(readme, repo, model.describe(), _manifest(folder)), "utf-8")
        new = [_README, MANIFEST, *(path.name for path in folder.glob(_TENSORS))]
        operations: list[Any] = [CommitOperationAdd(name, folder / name) for name in new]
        operations += [CommitOperationDelete(name) for name in old if fnmatchcase(name, _TENSORS) and name not in new]
        # With a parent, the Hub refuses the commit if another push came in between.
        commit = api.create_commit(
            repo, operations, commit_message=commit_message, revision=revision, parent_commit=before.sha
        )
    return commit.oid


def pull(
    cls: Any,
    repo_or_folder: str | Path,
    *,
    revision: str | None = None,
    token: str | bool | None = None,
    endpoint: str | None = None,
    cache_dir: str | Path | None = None,
    local_files_only: bool = False,
    **options: Any,
) -> Any:
    """Open a model from a folder or a repository. Only its manifest and tensors are downloaded.

    Args:
        revision: A branch, a tag or a commit's hash.
        token, endpoint, cache_dir: By default those that `huggingface_hub` is set up with.
        local_files_only: Read the cache, and make no request.
        options: Those of `load`. An encoder is never fetched on the word of a stored name, so pass it.
    """
    folder = Path(repo_or_folder).expanduser()
    if isinstance(repo_or_folder, str) and not (folder.is_dir() or folder.anchor or repo_or_folder.startswith(".")):
        from huggingface_hub import HfApi

        api = HfApi(endpoint=endpoint, token=token, library_name="tddi")
        cached: dict[str, Any] = {"cache_dir": cache_dir, "local_files_only": local_files_only}
        folder = Path(
            api.snapshot_download(repo_or_folder, revision=revision, allow_patterns=[MANIFEST, _TENSORS], **cached)
        )
    elif revision is not None:
        raise ValueError(f"{repo_or_folder} names a folder, which has no revisions")
    if not (folder / MANIFEST).is_file():
        raise FileNotFoundError(f"{repo_or_folder} is not a saved model: it has no {MANIFEST}")
    if missing := [part for name, part in needed_parts(_manifest(folder)).items() if options.get(name) is None]:
        raise ValueError(f"{repo_or_folder} learned with parts that it does not store; pass {', '.join(missing)}")
    return cls.load(folder, **options)


def _manifest(folder: Path) -> dict[str, Any]:
    read_summary(folder)  # refuses a damaged one
    return json.loads((folder / MANIFEST).read_bytes())
