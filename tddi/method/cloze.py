"""The default variant for tokens under `mask_current`.

Center and its table know word order better than any one context could, so a context counts single tokens only.
"""

from torch import Tensor

from tddi.data.sequences import Examples, Sequences
from tddi.data.targets import Label
from tddi.method.context import Context
from tddi.method.terms.bottom_up import Unigram
from tddi.method.terms.term import Term
from tddi.method.token_processor import TokenProcessor
from tddi.method.tokens import Tokens
from tddi.statistics.counts import Counts
from tddi.training.job import Runtime


class Cloze(Tokens):
    name = "cloze"

    def _default_terms(self, center_asked: bool) -> list[Term]:
        return [self._top_down(1.0), Unigram()]

    @staticmethod
    def _spells(inputs: Sequences) -> bool:
        return False

    def _prepare(self, train: Examples, runtime: Runtime) -> None:
        self._isolate_tokens()
        counts = Counts.of(train)
        shares = counts.probabilities(self.schema.possible_tokens)
        self._fix(unseen_share=float(shares[-1]))
        self.shared.background.absent = self.schema.unseen_share
        self.shared.background.fill(counts.vocabulary, shares[:-1])

    def _first_processor(self, counts: Counts, train: Examples) -> tuple[TokenProcessor, float]:
        return self._random_processor(counts, self.shared.processor), 30

    def prototypes(self, labels: list[Label]) -> Tensor:
        """A word that pretraining never saw starts as an unseen token."""
        return self.shared.prototypes

    def lacks_prototypes(self, context: Context) -> bool:
        return True
