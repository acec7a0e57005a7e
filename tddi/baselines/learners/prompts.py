"""Learning to Prompt: Wang et al. (2022), Learning to prompt for continual learning."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tddi.baselines.learners.backbone import quickly
from tddi.baselines.learners.loop import Convergence, fixed, held_out, minimise
from tddi.baselines.learners.method import Grid, Lesson, Method, Setup
from tddi.data.sequences import Sequences
from tddi.encoders import HuggingFaceEncoder

_PULL = 0.5
_TEXTS_AT_ONCE = 32
_CHECKED_BATCHES = 3


class PromptPool(nn.Module):
    """Prompts, and a key for each. A query takes the prompts of its `chosen` nearest keys."""

    def __init__(self, prompts: int, length: int, chosen: int, size: int) -> None:
        super().__init__()
        self.keys = nn.Parameter(torch.empty(prompts, size).uniform_(-1, 1))
        self.prompts = nn.Parameter(torch.empty(prompts, length, size).uniform_(-0.05, 0.05))
        self.chosen = min(chosen, prompts)

    def forward(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Each query's prompts end to end, and the cosine distance to their keys, whose loss pulls the keys closer."""
        nearness, picks = (functional.normalize(queries) @ functional.normalize(self.keys).T).topk(self.chosen)
        prompts = functional.embedding(picks, self.prompts.flatten(1)).view(len(queries), -1, queries.shape[1])
        return prompts, (1 - nearness).sum(1).mean()


@dataclass(eq=False)
class LearningToPrompt(Method):
    """A frozen transformer's embedding of a text picks prompts, which it then reads before the text.

    Only the prompts, their keys and a head learn. The head reads the mean state of the prompts or, for a label per
    word, of the word's pieces. It is by far the costliest method, so it takes at most `most_steps` a stage.
    """

    rate: float = 0.03
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    prompts: int = 10
    length: int = 4
    chosen: int = 2
    most_steps: int = 150
    grid: ClassVar[Grid] = {"rate": (0.003, 0.01, 0.03)}

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.setup.seed)
        self.encoder = HuggingFaceEncoder(self.model, device=self.setup.device)
        self.pool = PromptPool(self.prompts, self.length, self.chosen, self.encoder.features)
        self.head = nn.Linear(self.encoder.features, self.setup.labels)
        self.trained = nn.ModuleList([self.pool, self.head]).to(self.setup.device)

    @staticmethod
    def obstacle(setup: Setup) -> str | None:
        if setup.kind != "text":
            return "its transformer reads natural text only"
        if setup.task_given:
            return "it finds its prompts itself, so it has no use for a given task"
        return None if find_spec("transformers") else "it needs transformers: pip install 'tddi[hf]'"

    def learn(self, lesson: Lesson) -> None:
        lengths = lesson.inputs.lengths
        # Texts of about one length, so that little is padding, but not in the order of the file.
        order = np.argsort(lengths * self.rng.uniform(1, 1.5, len(lengths)))
        batches = np.array_split(order, np.clip(lesson.inputs.size // self.setup.batch_size, 1, len(order)))

        train, held = held_out(len(batches), _CHECKED_BATCHES, self.rng)

        def check() -> tuple[Tensor, Tensor]:
            parts = [lesson.select(batches[place]) for place in held[:_CHECKED_BATCHES]]
            logits = torch.cat([self.read(part.inputs)[0] for part in parts])
            return logits, torch.as_tensor(np.concatenate([part.labels for part in parts]), device=logits.device)

        def find_gradient() -> None:
            whole = self.setup.steps or plan.cooling
            batch = lesson.select(batches[self.rng.integers(len(batches)) if whole else self.rng.choice(train)])
            logits, distance = self.read(batch.inputs)
            self.trained.zero_grad()
            labels = torch.as_tensor(batch.labels, device=logits.device)
            (functional.cross_entropy(logits, labels) + _PULL * distance).backward()

        plan = Convergence(self.trained, check, most_steps=self.most_steps)
        schedule = fixed(min(self.most_steps, self.setup.steps)) if self.setup.steps else iter(plan)
        minimise(self.trained, self.rate, schedule, find_gradient)

    def predict(self, inputs: Sequences, task: int | None) -> np.ndarray:
        order = np.argsort(inputs.lengths, kind="stable")
        with torch.no_grad():
            batches = np.array_split(order, -(-len(order) // _TEXTS_AT_ONCE))
            labels = torch.cat([self.read(inputs.select(rows))[0].argmax(1) for rows in batches]).numpy(force=True)
        return labels[np.argsort(order if self.setup.per_sequence else inputs.steps_of(order))]

    def read(self, inputs: Sequences) -> tuple[Tensor, Tensor]:
        """The logits of each label, and the distance of the chosen keys. Words past the model's limit read as zeros."""
        model, texts = self.encoder.model, [inputs.spell(keys) for keys in inputs]
        pieces = self.encoder.tokenizer(texts, is_split_into_words=True, truncation=True, max_length=self.encoder.limit)
        ids = nn.utils.rnn.pad_sequence(list(map(torch.tensor, pieces["input_ids"])), True, -1).to(model.device)
        vectors, present = model.get_input_embeddings()(ids.clamp(0)), (ids >= 0).float()
        prompts, distance = self.pool(_mean(self._states(vectors, present, 0), present[:, None])[:, 0])
        added = prompts.shape[1]
        states = self._states(torch.cat([prompts, vectors], 1), functional.pad(present, (added, 0), value=1), added)
        if self.setup.per_sequence:
            return self.head(states[:, :added].mean(1)), distance
        words = _mean(states[:, added:], _pieces_of_words(pieces, inputs, ids.shape[1]).to(model.device))
        return self.head(words[inputs.rows, inputs.positions]), distance

    def _states(self, vectors: Tensor, present: Tensor, prompts: int) -> Tensor:
        """Prompts take the first position, so that they move no word."""
        positions = (torch.arange(vectors.shape[1], device=vectors.device) - prompts).clamp(0)[None]
        with quickly(vectors.device):
            outputs = self.encoder.model(inputs_embeds=vectors, attention_mask=present, position_ids=positions)
        return outputs.last_hidden_state.float()

    def parameters(self) -> int:
        return sum(weights.numel() for part in (self.encoder, self.trained) for weights in part.parameters())


def _pieces_of_words(pieces: Any, inputs: Sequences, longest: int) -> Tensor:
    """`[texts, words, pieces]`: 1 where a piece is of a word."""
    owners = np.full((len(inputs), longest), -1)
    for row, places in enumerate(owners):
        words = pieces.word_ids(row)
        places[: len(words)] = [-1 if word is None else word for word in words]
    return torch.as_tensor(owners[:, None] == np.arange(inputs.lengths.max())[:, None]).float()


def _mean(states: Tensor, members: Tensor) -> Tensor:
    return members @ states / members.sum(-1, keepdim=True).clamp_min(1)
