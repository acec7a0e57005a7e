"""The default variant for text and ids. A context starts in closed form from counts, and gradient steps refine it."""

from collections import ChainMap
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from tddi.data.arrays import take
from tddi.data.sequences import Examples, Sequences
from tddi.data.targets import Label, Targets
from tddi.data.tokenizer import stable_hash
from tddi.devices import seeded
from tddi.method import action_model, guesses, refine
from tddi.method.center import PAST, Center, log_ratio
from tddi.method.context import Context, group_of
from tddi.method.direct_heads.of_sequences import TokenClassifier, TokenRegressor
from tddi.method.direct_heads.of_steps import Tagger, TokenMeans
from tddi.method.head import AdapterHead, Head
from tddi.method.lexicon import fill_prototypes, is_predictable, lexicon, memory_of, start_from_match
from tddi.method.objective import TokenObjective
from tddi.method.part import Ball, Part, Windowed, perceptron
from tddi.method.shared import Schema, Shared
from tddi.method.terms.bottom_up import NGrams, Spelling
from tddi.method.terms.profile import EmbeddingProfile, HashedProfile
from tddi.method.terms.size import SizeCredit
from tddi.method.terms.term import Term
from tddi.method.terms.top_down import TopDown
from tddi.method.token_processor import TokenProcessor
from tddi.method.unseen_words import UnseenWords
from tddi.method.variant import HELD_OUT_STEPS, OwnParts, Update, Variant
from tddi.settings import Settings
from tddi.statistics.bigrams import drawn, tallied
from tddi.statistics.counts import MOST_TOKENS, Counts
from tddi.statistics.ngrams import IDS
from tddi.training.batches import hold_out, hold_out_reserved, piece_hashes
from tddi.training.job import Job, Runtime

_LEAST_POSSIBLE_TOKENS = {"ids": 4096, "text": 100_000}
# In tokens. Beside spelling, and with no task to learn, more does not route any better.
_TEXT_FOR_A_ROUTER = 20_000
_REPEAT_REACH = 4
_MOST_TOKENS_OF_A_ROUTER = 2**16
_DIRECT_HEADS = {
    ("classes", True): TokenClassifier,
    ("classes", False): Tagger,
    ("regression", True): TokenRegressor,
    ("regression", False): TokenMeans,
}
_MASK = np.iinfo(np.int64).min


class Tokens(Variant):
    """`Cloze` and `Paper` are subclasses, which override what they do differently.

    Attributes:
        objective: The class of its losses.
        hides_rare_tokens: Whether training at times shows a rare token as unseen, so that the last row is learned.
        most_held_out: The most steps that an update holds out, and the most neighbouring sequences among them.
    """

    name = "tokens"
    objective: ClassVar[type[TokenObjective]] = TokenObjective
    hides_rare_tokens = True
    most_held_out = 16_384, 16

    def _networks(self, schema: Schema) -> Shared:
        settings, own, width = self.settings, self.own, self.settings.width
        processor = Part("processor", own.processor or _pointwise, width, width)
        units = settings.training.center_units or (192 if settings.mask_current else 64)
        center = Center(own.center or perceptron(PAST, units, units), width, width + 1, own.discrepancy or log_ratio)
        network, features = action_model.for_tokens(settings, processor.reach)
        action = schema.task and action_model.ActionModel(
            own.action_model or network, width, features, len(schema.labels)
        )
        return Shared(settings, schema, processor, center, action or None)

    def _default_terms(self, center_asked: bool) -> list[Term]:
        spelled = self.schema.spelled
        # Words and letters are two estimates of one probability, so each counts half.
        views = {"words": 0.5, "shapes": 0.5, "letters": 0.5} if spelled else {"ids": 1.0}
        terms: list[Term] = [NGrams(novelty_weight=float(not spelled), views=views, skips_codes=True)]
        terms += [SizeCredit(1.35), HashedProfile(), *[Spelling()] * spelled]
        terms += [EmbeddingProfile()] if self.schema.embedded else []
        # A context's n-grams already tell part of what Center does, and its spelling and profile the rest.
        # So on text it is trained only beside a task, which needs the processor anyway.
        if center_asked or self.schema.task or not spelled:
            weight = 0.25 if spelled else 2.0 if self.schema.matches_domains else 0.5
            terms.insert(0, replace(self._top_down(weight), novelty_weight=0.0))
        return terms

    @property
    def has_macro_states(self) -> bool:
        return bool(self.loss_names)

    def _top_down(self, weight: float) -> TopDown:
        # The table is half of the default Center; it would blur the study of other parts.
        default_parts = not (self.own.center or self.own.discrepancy or self.schema.isolates_tokens)
        recalls = self.schema.labels_fix_states or self.schema.matches_domains
        return TopDown(weight, weight, memory=0.5 if recalls and default_parts else 0.0)

    # Pretraining

    @classmethod
    def pretrained(
        cls,
        settings: Settings,
        own: OwnParts,
        schema: Schema,
        examples: Examples,
        rng: np.random.Generator,
        runtime: Runtime,
    ) -> Self:
        spelled = cls._spells(examples.inputs)
        if spelled and schema.task is None and examples.size > _TEXT_FOR_A_ROUTER:
            examples = hold_out(examples, _TEXT_FOR_A_ROUTER, rng, share=1)[1]
        counts = Counts.of(examples)
        possible = max(_LEAST_POSSIBLE_TOKENS[schema.form], len(counts.vocabulary))
        train, held_out = hold_out(examples, HELD_OUT_STEPS, rng)
        reserved = np.setdiff1d(piece_hashes(held_out.inputs), piece_hashes(train.inputs))
        share = len(reserved) / (len(train) + len(held_out))
        self = cls(settings, own, replace(schema, possible_tokens=possible, reserved_share=share, spelled=spelled))
        self.shared.check_parts()
        self._prepare(train, runtime)
        self._choose_terms(runtime)
        if not self.loss_names:
            return self
        self.shared.reserved.fill(reserved, np.ones(len(reserved)))

        processor, embedding_rate = self._first_processor(counts, train)
        rows, checked, estimates = processor.training_rows(train, held_out)
        objective = self.objective(self.shared, self.loss_names, runtime.loss, self._start_output(examples))
        embedding: dict[str, Any] = {"embedding": processor.embedding, "embedding_rate": embedding_rate}
        seed = int(rng.integers(2**63))
        job = self._pretraining_job(
            objective.reading(Context(processor), estimates), processor, rows, checked, seed, **embedding
        )
        rare = processor.counts.tokens if self.hides_rare_tokens else None
        self._train_shared(
            replace(job, batches=replace(job.batches, token_counts=rare, has_estimates=estimates is not None)), runtime
        )
        self.shared.to(runtime.device)
        self._keep_what_contexts_need(processor.to(runtime.device), rows.inputs, runtime)
        if schema.task or self.schema.matches_domains:
            self.shared.lexicon.tensors = lexicon(processor, train.inputs)
        return self

    @staticmethod
    def _spells(inputs: Sequences) -> bool:
        return inputs.words is not None

    def _prepare(self, train: Examples, runtime: Runtime) -> None:
        self._isolate_tokens()
        self._fix(embedded=train.inputs.embeddings is not None, repeat_reach=_REPEAT_REACH)
        if not (self.schema.task or self.schema.spelled or self.own.replace_a_network(runtime)):
            self._fix(matches_domains=is_predictable(train.inputs))
        if self.schema.task and not self.own.replace_a_network(runtime):
            self._fix(direct_head=_DIRECT_HEADS[self.schema.task, self.schema.per_sequence].__name__)

    def _isolate_tokens(self) -> None:
        # Neighbouring states of a processor with memory share tokens. Center would predict those, and judge nothing.
        self._fix(isolates_tokens=self.shared.processor.reach != (0,))

    def _first_processor(self, counts: Counts, train: Examples) -> tuple[TokenProcessor, float]:
        """The processor that the shared networks are trained with, and the rate of its embedding."""
        if self.schema.task != "classes":
            return self._random_processor(counts, self.shared.processor), 30
        # As later contexts will, so that the networks learn to read mixtures of prototypes.
        return self._counted_processor(train, self._random_prototypes(self.schema.labels), self.shared.processor), 3

    def _train_shared(self, job: Job, runtime: Runtime) -> None:
        runtime.train(job)

    @torch.no_grad()
    def _keep_what_contexts_need(self, processor: TokenProcessor, rows: Sequences, runtime: Runtime) -> None:
        """Of pretraining's data: a prototype for each label, and Center's table where the top-down term reads it."""
        shared = self.shared
        if self.schema.task == "classes":
            self._fix(labels_fix_states=fill_prototypes(shared.prototypes, processor))
            self._choose_terms(runtime)
        if getattr(shared.term("top_down"), "memory", 0):
            shared.center.memory = memory_of(shared, processor, rows)

    # Contexts

    def split(self, examples: Examples, rng: np.random.Generator) -> tuple[Examples, Examples]:
        steps, run = self.most_held_out
        reserved = hold_out_reserved(examples, self.shared.reserved, self.schema.reserved_share)
        return reserved or hold_out(examples, steps, rng, run)

    def fit(self, update: Update) -> Context:
        old, labels, train = update.old, update.labels, update.train
        head = AdapterHead(self.shared.action_model.output, len(labels)) if self._may_have_a_head(labels) else None
        # The networks of a context that only routed so far start as a new one's.
        routed = old if old is not None and guesses.is_blank(old.processor) else None
        if old is None or routed:
            statistics = self._step_statistics(routed, train.inputs)
            context = Context(self._new_processor(train, labels), head, labels, statistics, steps=train.size)
            update = replace(update, old=None)
        else:
            context = replace(old, head=head, labels=labels)
            self.absorb(context, train, deepcopy(old.processor.network))
            _continue_head(head, old.head)
        context.freeze(update.runtime.device)
        # Only gradient steps skip what is known; leaving it out of the counts would bias them.
        mistaken = self._mistaken(update)
        matched = old is None and self.schema.matches_domains and start_from_match(self, context.processor, update)
        # Gradient steps would move matched states off those that Center's table knows.
        context.gradient_steps += matched
        if self.loss_names and mistaken.any() and not matched:
            refine.refine(self, context, update if mistaken.all() else replace(update, train=train.select(mistaken)))
        if head is not None and not labels and not head.bias.any():
            context.head = None
        return guesses.resumed(routed, context) if routed else context

    def corrected(self, context: Context, inputs: Sequences, targets: Targets) -> Context:
        return guesses.corrected(self.shared, context, inputs, targets)

    def absorb(self, context: Context, examples: Examples, network: Part | None = None) -> None:
        old, prototypes = context.processor, self.prototypes(context.labels)
        counts = self._bounded(old.counts + Counts.of(examples))
        words = old.unseen_words and UnseenWords.of(counts, examples.inputs, prototypes, (old.unseen_words, old.counts))
        embedding = _embedding_after(old, counts, prototypes)
        bigrams = None if old.bigrams is None else tallied(examples.inputs, old.bigrams)
        context.processor = TokenProcessor(counts, embedding, network or old.network, words, bigrams)
        context.statistics, context.steps = (
            self._step_statistics(context, examples.inputs),
            context.steps + examples.size,
        )

    def merge_networks(self, context: Context, other: Context, places: list[int]) -> None:
        """Two trained embeddings need not agree, so the other's tokens are only counted."""
        own, added, prototypes = context.processor, other.processor, self.prototypes(context.labels)
        counts, words, bigrams = self._bounded(own.counts + added.counts.relabelled(places)), None, None
        if own.unseen_words and added.unseen_words:
            clues = own.unseen_words.counts + added.unseen_words.counts.relabelled(places)
            words = UnseenWords(clues.bounded(MOST_TOKENS), prototypes)
        if own.bigrams is not None and added.bigrams is not None:
            bigrams = IDS.merged(own.bigrams, added.bigrams)
        embedding = _embedding_after(own, counts, prototypes)
        context.processor = TokenProcessor(counts, embedding, own.network, words, bigrams)
        if context.labels:
            old, context.head = context.head, AdapterHead(self.shared.action_model.output, len(context.labels))
            _continue_head(context.head, old)

    def adopted(self, name: str, context: Context, runtime: Runtime) -> Context:
        """An embedding suits one Center only, so a new one is fitted to sequences that are drawn from its bigrams."""
        if not self.loss_names:
            return context
        with seeded(runtime.device, self.settings.seed, stable_hash(name), context.steps) as rng:
            inputs = drawn(context.statistics[NGrams.name][IDS.name], rng)
            train, held_out = self.split(Examples(inputs, np.zeros(inputs.size, np.int64)), rng)
            fitted = self.fit(Update(name, None, [], train, held_out, rng, runtime))
        counts = context.processor.counts
        embedding = _embedding_after(fitted.processor, counts, self.prototypes([]))
        context = replace(context, processor=TokenProcessor(counts, embedding, fitted.processor.network))
        context.freeze(runtime.device)
        return context

    def counted_context(self, examples: Examples, labels: list[Label], rng: np.random.Generator) -> Context:
        statistics = self._step_statistics(None, examples.inputs)
        return Context(self._new_processor(examples, labels).eval(), statistics=statistics, steps=examples.size)

    def restore(self, labels: list[Label], tensors: dict[str, Tensor]) -> Context:
        saved, saved_head = group_of(tensors, "processor"), group_of(tensors, "head")
        processor = TokenProcessor.restored(saved, deepcopy(self.shared.processor), self.prototypes(labels))
        head = AdapterHead(self.shared.action_model.output, len(labels)) if saved_head else None
        if head is not None:
            head.load_state_dict(saved_head)
        return Context(processor, head, labels)

    def masked(self, sequences: Sequences, steps: np.ndarray) -> Sequences:
        """A token that no context has seen."""
        values, words = sequences.values.copy(), sequences.words
        values[steps] = _MASK
        return Sequences(values, sequences.lengths, words and ChainMap({_MASK: ""}, words))  # type: ignore[arg-type]

    def prototypes(self, labels: list[Label]) -> Tensor:
        """Pretraining's, then a random one for each of a context's own labels, the same in every context."""
        prototypes = torch.cat([self.shared.prototypes, self._random_prototypes(labels)])
        return prototypes if self.has_macro_states else prototypes[:, :0]

    def lacks_prototypes(self, context: Context) -> bool:
        """Whether the tokens of unfamiliar targets all start alike."""
        return self.schema.task != "classes"

    def plan(self, context: Context, train: Examples) -> refine.Plan | None:
        return refine.plan(self.schema, context, train)

    def trained_modules(self, context: Context) -> list[nn.Module]:
        return [module for module in (context.processor, context.head) if module is not None]

    def _may_have_a_head(self, labels: list[Label]) -> bool:
        return self.schema.task is not None

    def _new_processor(self, train: Examples, labels: list[Label]) -> TokenProcessor:
        return self._counted_processor(train, self.prototypes(labels), deepcopy(self.shared.processor))

    def _counted_processor(self, train: Examples, prototypes: Tensor, network: Part) -> TokenProcessor:
        """Each token starts at the mean prototype of its labels."""
        counts, spells = self._bounded(Counts.of(train)), self.schema.spelled and self.schema.task == "classes"
        words = UnseenWords.of(counts, train.inputs, prototypes) if spells else None
        # The bottom-up term of text counts pairs of lower-case words, and the embedding tells cases apart.
        bigrams = tallied(train.inputs) if self.schema.spelled and self.schema.task else None
        return TokenProcessor(counts, counts.least_squares(prototypes), network, words, bigrams)

    def _bounded(self, counts: Counts) -> Counts:
        """An endless stream brings endless new tokens. Without a task, the rare ones matter less."""
        return counts.bounded(MOST_TOKENS if self.schema.task else _MOST_TOKENS_OF_A_ROUTER)

    def _random_processor(self, counts: Counts, network: Part) -> TokenProcessor:
        return TokenProcessor(
            counts, torch.randn(len(counts.vocabulary) + 1, network.inputs, dtype=torch.float32), network
        )

    def _random_prototypes(self, labels: list[Label]) -> Tensor:
        size = self.shared.prototypes.shape[1]
        drawn = [np.random.default_rng(stable_hash(repr(label))).normal(size=size) for label in labels]
        return self.shared.prototypes.new_tensor(np.array(drawn).reshape(-1, size))


def _embedding_after(old: TokenProcessor, counts: Counts, prototypes: Tensor) -> Tensor:
    """The closed form of these counts, plus what gradient steps had added to that of the old ones."""
    learned = old.embedding.detach() - old.counts.least_squares(prototypes)
    rows = np.append(old.rows(counts.vocabulary), len(old.counts.vocabulary))
    return counts.least_squares(prototypes) + take(learned, rows)


def _continue_head(head: Head | None, old: Head | None) -> None:
    if head is not None and old is not None:
        for new, learned in zip(head.parameters(), old.parameters(), strict=True):
            new.data[: len(learned)] = learned


def _pointwise(inputs: int, outputs: int) -> Windowed:
    return Windowed((0,), Ball())
