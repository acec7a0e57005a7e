"""Rebuild the recipe benchmark from a checkout of dpapathanasiou/recipes."""

import argparse
import gzip
import hashlib
import json
from pathlib import Path

from tddi.io.tables import read

SITE = "allrecipes.com"


def select_recipes(checkout: Path, count: int) -> dict[str, dict[str, str]]:
    """The site's first `count` recipes by the MD5 of their URL, in the shape of Recipe Box."""
    recipes = {}
    for row in read(checkout / "index").to_list():
        if row.get("source") == SITE and row.get("url") and row.get("directions"):
            key = hashlib.md5(row["url"].encode(), usedforsecurity=False).hexdigest()
            recipes[key] = {"title": row["title"], "instructions": "\n".join(row["directions"])}
    if not 0 < count <= len(recipes):
        raise ValueError(f"{checkout}: cannot take {count} of its {len(recipes)} recipes from {SITE}")
    return {key: recipes[key] for key in sorted(recipes)[:count]}


def write_recipes(recipes: dict[str, dict[str, str]], out: Path) -> None:
    """Write gzipped JSON with no name or time in its header, so that every run gives the same bytes."""
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(gzip.compress(json.dumps(recipes).encode(), mtime=0))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="the folder that holds index/")
    parser.add_argument("out", type=Path, help="the file to write, ending in .json.gz")
    parser.add_argument("--count", type=int, default=40_000, help="recipes to keep (default: %(default)s)")
    options = parser.parse_args(arguments)
    if not options.out.name.endswith(".json.gz"):
        parser.error(f"{options.out} must end in .json.gz")
    try:
        write_recipes(select_recipes(options.checkout, options.count), options.out)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
