"""A tiny stream of each kind, in which a stage's labels follow plainly from its inputs."""

import numpy as np
import pytest

from tddi import Training
from tddi.baselines.learners.method import Lesson, Setup
from tddi.data.sequences import Sequences

TINY = Training(pretrain_steps=8, learn_steps=4, action_units=32)


class Toy:
    """Each stage has tokens of its own, labelled by their remainder; or signals whose level gives the class."""

    def setup(self, kind="ids", **changes):
        signals = kind == "signals"
        sizes = {"width": 8, "steps": 25, "batch_size": 64, "memory": 20, "training": TINY, "stages": 2, "ids": 24}
        scale = np.array([[0.0] * 4, [1.0] * 4]) if signals else None
        return Setup(kind=kind, labels=4, per_sequence=signals, scale=scale, buckets=2048, **sizes | changes)

    def lesson(self, stage, kind="ids", seed=0, count=40):
        rng = np.random.default_rng([stage, seed])
        lengths = rng.integers(5, 10, count)
        if kind == "signals":
            labels = 2 * (stage % 2) + rng.integers(2, size=count)
            frames = 1 + 2 * np.eye(4)[labels.repeat(lengths)] + 0.3 * rng.normal(size=(lengths.sum(), 4))
            return Lesson(Sequences(frames, lengths), labels, True)
        ids = 8 * stage + rng.integers(8, size=lengths.sum())
        words = {key: f"w{key}" for key in range(24)} if kind == "text" else None
        return Lesson(Sequences(ids, lengths, words), ids % 4)

    def taught(self, method, stages=2):
        for stage in range(method.stage if hasattr(method, "stage") else 0, stages):
            method.learn(self.lesson(stage, method.setup.kind))
        return method

    def accuracy(self, method, stage, task=None):
        test = self.lesson(stage, method.setup.kind, seed=1)
        return np.mean(method.predict(test.inputs, task) == test.labels)


@pytest.fixture(scope="session")
def toy():
    return Toy()


@pytest.fixture(scope="session")
def transformer(tmp_path_factory):
    """The folder of a random BERT that reads each toy word as two pieces."""
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    folder, pieces = tmp_path_factory.mktemp("bert"), ["[UNK]", "w", *(f"##{key}" for key in range(24))]
    tokenizer = Tokenizer(models.WordPiece({piece: number for number, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(
        BertConfig(vocab_size=len(pieces), max_position_embeddings=20, initializer_range=0.2, **sizes)
    ).save_pretrained(folder)
    return str(folder)
