"""The one place where a model's variant is chosen."""

from tddi.data.inputs import Form
from tddi.method.cloze import Cloze
from tddi.method.paper import Paper
from tddi.method.tokens import Tokens
from tddi.method.variant import Variant
from tddi.method.vectors import Vectors
from tddi.settings import Settings

VARIANTS: dict[str, type[Variant]] = {variant.name: variant for variant in (Paper, Cloze, Tokens, Vectors)}


def variant_for(settings: Settings, form: Form) -> type[Variant]:
    if form == "vectors":
        if settings.preset == "paper":
            raise ValueError("the paper preset reads tokens only; use the default preset for vectors")
        return Vectors
    if settings.preset == "paper":
        return Paper
    return Cloze if settings.mask_current else Tokens
