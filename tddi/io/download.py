"""Download Recipe Box once and keep it in the user's cache."""

import hashlib
import os
import shutil
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from tddi.io.errors import blaming

RECIPE_BOX = "recipe-box"
RECIPE_BOX_URL = "https://storage.googleapis.com/recipe-box/recipes_raw.zip"
_TIMEOUT_SECONDS = 30


def cached_recipe_box(check: Callable[[Path], object]) -> Path:
    """The path of the Recipe Box zip. A download enters the cache only if it passes the `check`."""
    url = os.environ.get("TDDI_RECIPE_BOX_URL") or RECIPE_BOX_URL
    # Named after the URL, so that changing the URL never returns the old file.
    archive = _cache_folder() / f"{RECIPE_BOX}-{hashlib.sha256(url.encode()).hexdigest()[:12]}.zip"
    if archive.exists():
        return archive
    with blaming(f"cannot write to {archive.parent} (TDDI_CACHE)"):
        archive.parent.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(dir=archive.parent)
    with scratch, blaming(f"cannot download {url} (TDDI_RECIPE_BOX_URL)"):
        download = Path(scratch.name, archive.name)
        _download(url, download)
        check(download)
        download.replace(archive)
    return archive


def _cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tddi")
    return Path(os.environ.get("TDDI_CACHE") or default).expanduser()


def _download(url: str, target: Path) -> None:
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response, target.open("wb") as file:
            shutil.copyfileobj(response, file)
    except HTTPException as error:
        raise ConnectionError(f"the transfer broke ({error!r})") from error
