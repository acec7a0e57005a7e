"""The model card: the part of a repository's README that describes a saved model."""

import re
from importlib.metadata import version
from typing import Any

from tddi.persistence.contents import Manifest

_METADATA = "---\nlibrary_name: tddi\ntags:\n- tddi\n- continual-learning\n- routing\n---\n"
_START, _END = "<!-- tddi: each push rewrites the text from here -->", "<!-- tddi: to here -->"
_OURS = re.compile(rf"^{re.escape(_START)}\r?$.*?^{re.escape(_END)}", re.DOTALL | re.MULTILINE)
# Users' text stands only in code blocks, as Python literals. No line of it can then end a block or start a marker.
_CARD = """{start}
## A {kind} for {inputs}

This model was saved by tddi {version}. It tells which of its contexts an input belongs to{also}.

### Loading it

Install `tddi`, and run this. The files hold only settings and numbers, so loading runs no code from this repository.

```python
import tddi

model = tddi.{kind}.from_pretrained({arguments})
```
{parts}
### Contexts

```text
{contexts}
```

### What the files reveal

Anyone who can read this repository can read the names of the contexts and of the labels. The model also keeps counts
and statistics of its training data, from which words, phrases and small sets of samples can be pieced together.
Someone who holds a row can check whether the model has learned it. Earlier commits still hold what the model has since
forgotten. Share the model only with people who may see the data.
{end}"""


def with_card(readme: str | None, repo: str, description: dict[str, Any], manifest: Manifest) -> str:
    """A README with a card that is up to date. Whatever its owner wrote around the card stays."""
    parts = needed_parts(manifest)
    card = _CARD.format(
        start=_START,
        end=_END,
        kind=description["class"],
        inputs=description["inputs"],
        version=version("tddi"),
        also=f", and predicts targets ({description['targets']})" if description["targets"] else "",
        arguments=", ".join([repr(repo), *parts.values()]),
        parts="\nThe parts after the name are not stored here. Pass the ones that it learned with.\n" if parts else "",
        contexts="\n".join(repr(context["name"]) for context in description["contexts"]),
    )
    if readme and _OURS.search(readme):
        return _OURS.sub(lambda _: card, readme)
    return f"{readme or _METADATA}\n{card}\n"


def needed_parts(manifest: Manifest) -> dict[str, str]:
    """For each part that a saved model lacks, the argument that gives it, as far as that can be written down."""
    parts = {name: f"{name}=..." for name in manifest["own_parts"]}
    encoder = manifest.get("encoder") or {"kind": None}
    if encoder["kind"] == "SentenceEncoder":
        parts["encoder"] = f"encoder={encoder['name']!r}"
    elif encoder["kind"] == "HuggingFaceEncoder":
        parts["encoder"] = (
            f"encoder=tddi.HuggingFaceEncoder({encoder['name']!r}, pooled={encoder['pooling'] == 'text'})"
        )
    return parts
