import numpy as np
import pytest
import torch

from tddi import Routing


class Scripted:
    """A router whose answer depends on a sequence's first value: 1, 2 or 3 is a domain, and 9 is unknown."""

    def __init__(self):
        self.contexts = ["a", "b.v2", "training"]
        self.odds = {1: [6, 3, 1], 2: [1, 7, 2], 3: [1, 4, 5], 9: [5, 3, 2]}

    def route(self, inputs, priors=None, among=None):
        self.options = priors, among
        self.seen = seen = [np.asarray(sequence).tolist() for sequence in inputs]
        firsts = np.array([np.ravel(sequence)[0] for sequence in seen], int)
        odds = np.array([self.odds[first] for first in firsts]).reshape(-1, 3)
        return Routing(
            self.contexts, -np.log(odds), np.where(firsts == 9, 1.0, -1.0), np.ones(len(odds)), 1.0 * (firsts != 9)
        )


@pytest.fixture
def router():
    return Scripted()


@pytest.fixture
def gpt():
    """Makes a tiny random language model."""
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"vocab_size": 40, "n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 32, "initializer_range": 0.3}
    return lambda: GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, pad_token_id=0)).eval()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def tokenizer():
    """Has a token for each byte, and the special tokens of several chat templates."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    vocabulary = {byte: number for number, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    backend = Tokenizer(models.BPE(vocabulary, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>", pad_token="<pad>")
    marks = "<|im_start|> <|im_end|> <|start_header_id|> <|end_header_id|> <|eot_id|> <start_of_turn> <end_of_turn>"
    tokenizer.add_tokens(marks.split(), special_tokens=True)
    return tokenizer


@pytest.fixture
def llama():
    """Makes the same tiny language model each time, for that tokenizer."""
    from transformers import LlamaConfig, LlamaForCausalLM

    def make(layers=1, width=8):
        torch.manual_seed(1)
        sizes = {"hidden_size": width, "intermediate_size": 8, "num_hidden_layers": layers, "num_attention_heads": 2}
        return LlamaForCausalLM(LlamaConfig(vocab_size=270, initializer_range=0.3, **sizes)).eval()

    return make
