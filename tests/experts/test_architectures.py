import copy
from contextlib import contextmanager, nullcontext

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model
from torch.testing import assert_close

from tddi import RoutedAdapters
from tddi.experts.layers import MIXABLE

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning", "ignore::DeprecationWarning")

ADAPTERS = {"a": "one", "b.v2": "two", "training": "__base__"}
# As many steps as rows, so that a layer with time first fails in silence.
IDS = torch.tensor([[2, 5, 6, 4], [1, 7, 8, 4], [3, 6, 9, 5], [2, 6, 6, 7]])
CHOSEN = ["two", "one", "__base__", "two"]
TOKENS = {"vocab_size": 20, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 19}
SIZE = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.3, **TOKENS}
BERT = SIZE | {"intermediate_size": 8, "max_position_embeddings": 32}
LLAMA = BERT | {"num_key_value_heads": 2, "head_dim": 4}
T5 = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0, **TOKENS}
SIDES = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
BART = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in SIDES.items()} | TOKENS
BART |= {"d_model": 8, "init_std": 0.3}
SWITCH = {"num_experts": 2, "num_decoder_layers": 1, "num_sparse_encoder_layers": 1, "num_sparse_decoder_layers": 1}
DEBERTA = {"relative_attention": True, "share_att_key": True, "position_buckets": 2, "pos_att_type": ["p2c", "c2p"]}
DECODERS = ("Llama", "Mistral", "Qwen2", "Qwen3", "Gemma", "Gemma2", "Gemma3", "Phi3")
# The class, its configuration, and the options of both adapters or of each.
MODELS = {
    **{name: (f"{name}ForCausalLM", LLAMA, {}) for name in DECODERS},
    "GPT2": ("GPT2LMHeadModel", SIZE, {}),
    "GPTNeoX": ("GPTNeoXForCausalLM", BERT, {}),
    "BERT": ("BertForMaskedLM", BERT, {}),
    "T5": ("T5ForConditionalGeneration", T5, {}),
    "OPT": ("OPTForCausalLM", SIZE | {"ffn_dim": 8, "word_embed_proj_dim": 8, "init_std": 0.3}, {}),
    "BART": ("BartForConditionalGeneration", BART, {}),
    "Longformer": ("LongformerForMaskedLM", BERT | {"attention_window": 4}, {}),
    "LED": ("LEDForConditionalGeneration", BART | {"attention_window": 4}, {}),
    "XLNet": ("XLNetLMHeadModel", TOKENS | {"d_model": 8, "n_layer": 1, "n_head": 2, "d_inner": 8}, {}),
    "Switch": ("SwitchTransformersForConditionalGeneration", T5 | SWITCH, {"target_modules": ["q", "wi", "wo"]}),
    "DeBERTa-v3": ("DebertaV2ForMaskedLM", BERT | DEBERTA, {}),
    "Mixtral": ("MixtralForCausalLM", LLAMA | {"num_local_experts": 3, "output_router_logits": True}, {}),
    "Mamba": ("MambaForCausalLM", SIZE | {"state_size": 2}, {"target_modules": ["in_proj"]}),
    "positions": ("GPT2LMHeadModel", SIZE, {"target_modules": ["wpe", "c_attn"]}),
    "DoRA": ("LlamaForCausalLM", LLAMA, {"use_dora": True}),
    "own head": ("LlamaForCausalLM", LLAMA, {"modules_to_save": ["lm_head"]}, {}),
    "own norm": ("LlamaForCausalLM", LLAMA, {"modules_to_save": ["lm_head"]}, {"modules_to_save": ["norm"]}),
    "own tokens": ("LlamaForCausalLM", LLAMA, {"trainable_token_indices": [5, 6]}),
}
GENERATING = [name for name in MODELS if name not in ("BERT", "Longformer", "DeBERTa-v3", "XLNet")]


def build(name):
    kind, size, *options = MODELS[name]
    kind = getattr(transformers, kind)
    one, two = (LoraConfig(r=2, **{"target_modules": "all-linear", **own}) for own in (options[0], options[-1]))
    model = get_peft_model(kind(kind.config_class(**size)), one, "one")
    model.add_adapter("two", two)
    for key, weights in model.named_parameters():
        if ".one" in key or ".two" in key:
            weights.data += 0.3 * torch.randn_like(weights)
    return model.eval()


@contextmanager
def active(model, adapter):
    model.set_adapter("one" if adapter == "__base__" else adapter)
    with model.eval().disable_adapter() if adapter == "__base__" else nullcontext():
        yield


def alone(model, run):
    results = []
    for row, adapter in enumerate(CHOSEN):
        with active(model, adapter):
            results.append(run(slice(row, row + 1)))
    return results


def padded(parts, value=0):
    return torch.nn.utils.rnn.pad_sequence([row for part in parts for row in part], True, value)


def close(got, expected):
    assert_close(got, expected, atol=1e-4, rtol=1e-4)


def test_every_architecture_that_mixes_adapters_is_tested_here():
    assert {getattr(transformers, kind).config_class.model_type for kind, *_ in MODELS.values()} >= MIXABLE


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_a_batch_equals_its_rows_run_alone(router, name):
    model = build(name)
    routed = RoutedAdapters(router, model, ADAPTERS)
    call = {"input_ids": IDS} | ({"decoder_input_ids": IDS} if model.config.is_encoder_decoder else {})
    logits = routed(**call).logits
    assert not torch.allclose(logits, model(**call).logits, atol=1e-3)
    close(logits, torch.cat(alone(model, lambda row: model(**dict.fromkeys(call, IDS[row])).logits)))
    close(routed(**dict.fromkeys(call, IDS[:1])).logits, logits[:1])
    if name in GENERATING:
        options = {"max_new_tokens": 3, "num_beams": 2, "num_return_sequences": 2}
        generated = routed.generate(input_ids=IDS, **options)
        expected = padded(alone(model, lambda row: model.generate(input_ids=IDS[row], **options)))
        # What follows the end of a text is padding, whatever its id.
        ended = (expected == 19).cumsum(1).roll(1, 1).index_fill(1, torch.tensor(0), 0) > 0
        assert_close(generated[~ended], expected[~ended])


@pytest.mark.parametrize("options", [{}, {"do_sample": True, "top_k": 1, "num_return_sequences": 2}])
def test_groups_that_stop_at_different_steps_are_padded(router, options):
    model = build("OPT")

    def allowed(row, ids):
        return [19] if len(ids) >= 5 + 2 * (row == 1) else list(range(2, 18))

    # A list of options as long as the batch is not split.
    options = options | {"max_new_tokens": 6, "eos_token_id": [18, 18, 18, 19]}
    got = RoutedAdapters(router, model, ADAPTERS).generate(IDS, prefix_allowed_tokens_fn=allowed, **options)
    rows = alone(
        model,
        lambda row: model.generate(
            IDS[row], prefix_allowed_tokens_fn=lambda _, ids: allowed(row.start, ids), **options
        ),
    )
    assert [row.shape[1] for row in rows] == [6, 8, 6, 6]
    assert_close(got, padded(rows))


def test_the_scores_of_beams_follow_their_rows(router):
    model = build("BART")
    options = {"max_new_tokens": 4, "num_beams": 3, "num_return_sequences": 2}
    options |= {"return_dict_in_generate": True, "output_scores": True, "output_hidden_states": True}

    def steps(output):
        return model.compute_transition_scores(output.sequences, output.scores, output.beam_indices)

    got = RoutedAdapters(router, model, ADAPTERS).generate(input_ids=IDS, **options)
    rows = alone(model, lambda row: model.generate(input_ids=IDS[row], **options))
    close(got.sequences_scores, torch.cat([row.sequences_scores for row in rows]))
    close(steps(got), padded(map(steps, rows)))


def test_groups_give_the_loss_and_the_gradients_of_their_rows(router):
    model = build("own norm")
    labels = IDS.where(torch.ones(4, 4).tril(1).bool(), -100)
    weights = [weights for key, weights in model.named_parameters() if ".one" in key or ".two" in key]

    def add_gradients(row):
        model.requires_grad_(True)
        loss = model(input_ids=IDS[row], labels=labels[row], num_items_in_batch=9).loss
        loss.backward()
        return loss.detach()

    loss = sum(alone(model, add_gradients))
    expected = [weight.grad for weight in weights]
    model.requires_grad_(True).zero_grad()
    got = RoutedAdapters(router, model, ADAPTERS)(input_ids=IDS, labels=labels, return_dict=False)[0]
    got.backward()
    close([got.detach(), *(weight.grad for weight in weights)], [loss, *expected])


@pytest.mark.parametrize(
    ("name", "field"), [("Llama", "past_key_values"), ("OPT", "past_key_values"), ("Mamba", "cache_params")]
)
@torch.no_grad()
def test_a_cache_continues_under_its_adapters_and_no_others(router, name, field):
    model = build(name)
    routed = RoutedAdapters(router, model, ADAPTERS)
    cache = routed(IDS[:, :3], use_cache=True)[field]
    with pytest.raises(ValueError, match=r"made under the adapters \['two', 'one', '__base__', 'two'\]"):
        routed(IDS[:, 3:], route_on=IDS.flip(0), **{field: copy.deepcopy(cache)})
    with pytest.raises(ValueError, match="not made by a routed call"):
        routed(IDS[:, 3:], route_on=IDS, **{field: model(IDS[:, :3], use_cache=True)[field]})
    close(routed(IDS[:, 3:], route_on=IDS, use_cache=True, **{field: cache}).logits, routed(IDS).logits[:, 3:])


def test_other_states_are_refused_under_other_adapters(router):
    xlnet, t5, llama = (RoutedAdapters(router, build(name), ADAPTERS) for name in ("XLNet", "T5", "Llama"))
    filled = transformers.DynamicCache()
    llama.generate(IDS[:1], past_key_values=filled, max_new_tokens=1)
    encoded = (t5(input_ids=IDS[:1], decoder_input_ids=IDS[:1]).encoder_last_hidden_state,)
    for routed, state in [
        (xlnet, {"mems": xlnet(IDS[:1], use_mems=True).mems}),
        (t5, {"encoder_outputs": encoded, "decoder_input_ids": IDS[:1]}),
        (llama, {"past_key_values": filled}),
    ]:
        with pytest.raises(ValueError, match=r"made under the adapters \['two'\], but the rows now need \['one'\]"):
            routed(input_ids=IDS[:1], route_on=[[1]], **state)
    with pytest.raises(ValueError, match="groups cannot share the past_key_values"):
        RoutedAdapters(router, build("OPT"), ADAPTERS)(IDS, past_key_values=transformers.DynamicCache())
