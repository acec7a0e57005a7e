from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch.testing import assert_close
from transformers import GenerationConfig, T5Config, T5ForConditionalGeneration

from tddi import RoutedAdapters

pytestmark = pytest.mark.filterwarnings("ignore:fan_in_fan_out", "ignore:.*checkpointing.*:FutureWarning")

ADAPTERS = {"a": "one", "b.v2": "two", "training": "__base__"}
IDS = torch.tensor([[0, 2, 5, 6], [1, 7, 8, 4], [0, 0, 9, 5], [3, 6, 6, 7]])
CALL = {"input_ids": IDS, "attention_mask": IDS.sign()}
CHOSEN = ["two", "one", "__base__", "__base__"]


def with_adapters(base, task="CAUSAL_LM", **options):
    def config():
        return LoraConfig(task_type=task, r=2, init_lora_weights=False, **options)

    model = get_peft_model(base, config(), adapter_name="one")
    model.add_adapter("two", config())
    return model.eval()


def row_by_row(model, run):
    """What `run` gives for each row alone, with that row's adapter active."""
    results = []
    for row, adapter in enumerate(CHOSEN):
        model.set_adapter("one" if adapter == "__base__" else adapter)
        with model.disable_adapter() if adapter == "__base__" else nullcontext():
            results.append(run(**{name: value[row : row + 1] for name, value in CALL.items()}))
    return torch.cat(results)


@pytest.fixture
def lora(gpt):
    return with_adapters(gpt())


def test_each_row_gets_the_logits_of_its_adapter(router, lora):
    logits = RoutedAdapters(router, lora, ADAPTERS)(**CALL).logits
    assert not torch.allclose(logits, lora(**CALL).logits)
    assert_close(logits, row_by_row(lora, lambda **row: lora(**row).logits))


@pytest.mark.parametrize(("fallback", "adapter"), [("two", "two"), (None, "one"), ("__base__", "__base__")])
def test_unknown_rows_get_the_fallback(router, lora, fallback, adapter):
    assert RoutedAdapters(router, lora, ADAPTERS, fallback).choose(**CALL) == ["two", "one", adapter, "__base__"]


@pytest.mark.parametrize("encoder_decoder", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"num_beams": 3, "num_return_sequences": 2}, {"do_sample": True, "top_k": 1, "num_return_sequences": 3}],
)
def test_generation_equals_that_of_each_row_alone(router, lora, encoder_decoder, options):
    if encoder_decoder:
        config = T5Config(vocab_size=40, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, decoder_start_token_id=0)
        lora = with_adapters(T5ForConditionalGeneration(config), "SEQ_2_SEQ_LM", lora_alpha=64)
    settings = {"generation_config": GenerationConfig(min_new_tokens=4, max_new_tokens=4, **options)}
    generated = RoutedAdapters(router, lora, ADAPTERS).generate(**CALL, **settings)
    assert not torch.equal(generated, lora.generate(**CALL, **settings))
    assert_close(generated, row_by_row(lora, lambda **row: lora.generate(**row, **settings)))


def test_training_reaches_only_the_adapters_of_the_batch(router, lora):
    routed = RoutedAdapters(router, lora.requires_grad_(True), ADAPTERS).train()
    routed(IDS[:1, 1:], labels=IDS[:1, 1:]).loss.backward()
    reached = {name.split(".")[-2] for name, p in lora.named_parameters() if "lora_" in name and p.grad is not None}
    assert reached == {"two"}
    lora.gradient_checkpointing_enable()
    with pytest.raises(RuntimeError, match="checkpointing"):
        routed(**CALL)


def test_an_error_inside_the_model_leaves_it_as_it_was(router, lora):
    before = lora(**CALL).logits
    with pytest.raises(IndexError):
        RoutedAdapters(router, lora, ADAPTERS)(IDS + 100, route_on=[[2]] * 4)
    assert_close(lora(**CALL).logits, before)


def test_threads_keep_their_own_adapters(router, lora):
    routed = RoutedAdapters(router, lora, ADAPTERS)

    def logits(first):
        return routed(IDS[1:2], route_on=[[first]]).logits

    with ThreadPoolExecutor(3) as threads:
        assert_close(list(threads.map(logits, [1, 2, 3] * 10)), [logits(first) for first in (1, 2, 3)] * 10)


def test_what_cannot_be_routed_is_refused_with_its_cause(router, lora, gpt):
    with pytest.raises(ValueError, match=r"row 0 goes to 'b\.v2', which has no adapter"):
        RoutedAdapters(router, lora, {"a": "one"})(**CALL)
    with pytest.raises(ValueError, match=r"row 0 needs the adapter 'b\.v2', but the model has \['one', 'two'\]"):
        RoutedAdapters(router, lora)(**CALL)
    with pytest.raises(ValueError, match="route_on has 2 sequences"):
        RoutedAdapters(router, lora, ADAPTERS).generate(**CALL, route_on=[[1], [2]])
    with pytest.raises(ValueError, match="only LoRA and DoRA"):
        RoutedAdapters(router, with_adapters(gpt(), alora_invocation_tokens=[1]), ADAPTERS)
    with pytest.raises(TypeError, match="plain GPT2LMHeadModel"):
        RoutedAdapters(router, gpt())
    lora.merge_adapter()
    with pytest.raises(RuntimeError, match="unmerge_adapter"):
        RoutedAdapters(router, lora, ADAPTERS)(**CALL)


def test_first_mistakes_are_named(router, lora):
    with pytest.raises(TypeError, match="adapters must map"):
        RoutedAdapters(router, lora, ["one", "two"])
    for batch in (["some text"], CALL):
        with pytest.raises(TypeError, match=r"pass \*\*batch"):
            RoutedAdapters(router, lora, ADAPTERS).generate(batch)
