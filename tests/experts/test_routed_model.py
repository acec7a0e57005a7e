import copy
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import csr_matrix
from torch import nn
from torch.testing import assert_close

from tddi import DomainRouter, RoutedModel, Training

Pair = namedtuple("Pair", "scores extra")


def batch(*firsts):
    """Float sequences of 4 steps and 3 features, which start with the given values."""
    values = torch.randn(len(firsts), 4, 3)
    values[:, 0, 0] = torch.tensor(firsts)
    return values


@pytest.fixture
def experts(router):
    return {domain: nn.Linear(3, 2) for domain in router.contexts}


@pytest.mark.parametrize("top_k", [1, 2, 5])
@pytest.mark.parametrize("seed", range(4))
def test_outputs_and_gradients_equal_those_of_a_loop_over_rows(router, experts, top_k, seed):
    firsts = np.random.default_rng(seed).choice([1, 2, 3, 9], 2 + 3 * seed).tolist()
    inputs, fallback = batch(*firsts).requires_grad_(), nn.Linear(3, 2)
    routed, expected = RoutedModel(router, experts, fallback, top_k=top_k), []
    for first, row in zip(firsts, inputs, strict=True):
        best = sorted(zip(router.odds[first], router.contexts, strict=True), reverse=True)[:top_k]
        mixed = sum(odds * experts[domain](row) for odds, domain in best) / sum(odds for odds, _ in best)
        expected.append(fallback(row) if first == 9 else mixed)

    def with_gradients(output):
        return output, torch.autograd.grad(output.square().sum(), [inputs, *routed.parameters()], allow_unused=True)

    assert_close(with_gradients(routed(inputs)), with_gradients(torch.stack(expected)))


def test_without_a_fallback_unknown_rows_go_to_their_best_expert(router, experts):
    inputs = batch(2, 9)
    assert_close(RoutedModel(router, experts)(inputs)[1], experts["a"](inputs[1]))


@pytest.mark.parametrize("top_k", [1, 2])
def test_experts_that_are_one_function_give_its_output_in_any_structure(router, top_k):
    def expert(values, *, texts, nested, scale, mask):
        assert mask.shape == (4, 4)
        pair = Pair(values * scale, [nested["both"][0], nested["both"][1] + 1])
        return {"pair": pair, "rest": (values.numpy(), values.long(), None, 7), "texts": list(texts)}

    routed = RoutedModel(router, dict.fromkeys(router.contexts, expert), top_k=top_k, shared=["mask"])
    options = {"texts": tuple("wxyz"), "nested": {"both": (torch.rand(4), torch.rand(4, 2))}, "mask": torch.eye(4)}
    values = batch(2, 1, 1, 2)
    output, expected = routed(values, scale=3, **options), expert(values, scale=3, **options)
    assert output.pop("texts") == expected.pop("texts")
    assert type(output["pair"]) is Pair
    assert_close(output, expected)


def test_what_cannot_be_mixed_comes_from_the_best_expert(router):
    experts = {name: lambda x, n=name: ([n] * len(x), torch.full([len(x)], len(n))) for name in router.contexts}
    names, lengths = RoutedModel(router, experts, top_k=3)(batch(3, 1, 2))
    assert (names, lengths.tolist()) == (["training", "a", "b.v2"], [8, 1, 4])


def test_a_scalar_is_the_mean_over_rows(router):
    values = batch(1, 2, 2, 2, 3)
    assert_close(RoutedModel(router, dict.fromkeys(router.contexts, torch.mean))(values), values.mean())


def test_language_models_give_their_output_class_and_the_loss_of_the_whole_batch(router, gpt):
    model = gpt()
    ids = torch.tensor([[1, 5, 6, 7], [2, 8, 0, 0], [3, 4, 4, 0], [1, 4, 5, 0]])
    labels = torch.tensor([[-100, 5, 6, 7], [-100, 8, -100, -100], [-100] * 4, [-100, 4, 5, -100]])
    call = {"attention_mask": ids > 0, "input_ids": ids, "labels": labels, "output_hidden_states": True}
    output, expected = RoutedModel(router, dict.fromkeys(router.contexts, model))(**call), model(**call)
    assert type(output) is type(expected)
    assert_close(dict(output), {name: expected[name] for name in ("loss", "logits", "hidden_states")})


def test_padding_on_either_side_is_not_routed_but_reaches_the_expert(router):
    routed = RoutedModel(router, dict.fromkeys(router.contexts, lambda x, attention_mask: (x, attention_mask)))
    ids = torch.tensor([[0, 0, 2], [1, 5, 0]])
    assert_close(routed(ids, attention_mask=ids > 0), (ids, ids > 0))
    assert router.seen == [[2], [1, 5]]
    routed(ids[..., None].bfloat16(), attention_mask=ids.sign())
    assert router.seen == [[[2.0]], [[1.0], [5.0]]]


def test_a_table_of_features_is_routed_as_single_steps(router, experts):
    RoutedModel(router, experts)(torch.tensor([[1.0, 0, 0], [2, 0, 0]]))
    assert router.seen == [[[1, 0, 0]], [[2, 0, 0]]]


def test_route_on_decides_and_must_match_the_batch(router, experts):
    routed, inputs = RoutedModel(router, experts), batch(1, 1)
    assert_close(routed(inputs, route_on=[[3], [2]])[1], experts["b.v2"](inputs[1]))
    with pytest.raises(ValueError, match="route_on has 1 sequences, but the batch has 2"):
        routed(inputs, route_on=[[3]])


def test_a_missing_expert_is_named_before_any_runs_and_can_be_added(router, experts):
    routed, inputs = RoutedModel(router, {"a": lambda _: pytest.fail("ran")}), batch(1, 1, 2)
    with pytest.raises(ValueError, match=r"row 2 goes to 'b\.v2', which has no expert"):
        routed(inputs)
    routed.experts.update(experts)
    assert_close(routed(inputs)[2], experts["b.v2"](inputs[2]))


def test_experts_are_submodules_whatever_their_names_and_order(router, experts):
    routed, inputs = RoutedModel(router, experts).double().eval(), batch(1, 2, 3).double()
    assert len(list(routed.parameters())) == 6
    assert not experts["training"].training
    other = RoutedModel(router, {domain: nn.Linear(3, 2) for domain in reversed(router.contexts)}).double()
    other.load_state_dict(routed.state_dict())
    assert_close(copy.deepcopy(other)(inputs), routed(inputs))
    del routed.experts["b.v2"]
    assert len(list(routed.parameters())) == 4


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (nn.Linear(3, 5), r"\[rows, 4, 2\] from the expert 'a' \(row 0\), but .*\[rows, 4, 5\] from the expert 'b"),
        (lambda x: x.transpose(0, 1), "batch first"),
        (lambda x: {"y": x}, r"dict\(y\)"),
    ],
)
def test_outputs_that_do_not_fit_together_name_their_experts(router, experts, other, message):
    with pytest.raises(ValueError, match=message):
        RoutedModel(router, {**experts, "b.v2": other})(batch(1, 2))


@pytest.mark.filterwarnings("ignore:.*past_key_values.*:FutureWarning")
def test_a_batch_that_is_not_whole_sequences_is_refused(router, gpt):
    routed, ids = RoutedModel(router, dict.fromkeys(router.contexts, gpt())), torch.tensor([[1, 4], [1, 5]])
    with pytest.raises(ValueError, match=r"shape \[2, 5\]"):
        routed(ids, attention_mask=torch.ones(2, 5))
    with pytest.raises(TypeError, match="but got str"):
        routed("one text")
    cache = routed(ids).past_key_values
    with pytest.raises(ValueError, match="pass the prompt as route_on"):
        routed(ids[:, 1:], past_key_values=cache)
    with pytest.raises(ValueError, match="cannot share a cache"):
        routed(ids[:, 1:], past_key_values=cache, route_on=[[1], [2]])


def test_a_trained_model_routes_padded_ids_and_empty_batches(model, language):
    routed = RoutedModel(model, {name: lambda ids, n=n, **_: ids[:, 0] * 0 + n for n, name in enumerate("abc")})
    ids = torch.tensor(np.concatenate([language.sample(2, name, seed=1)[0] for name in "cab"]))
    padded, mask = (nn.functional.pad(part, (30, 0)) for part in (ids, torch.ones_like(ids)))
    assert routed(padded, attention_mask=mask).tolist() == [2, 2, 0, 0, 1, 1]
    assert routed(ids[:0]).shape == routed(padded[:0], attention_mask=mask[:0]).shape == (0,)


def test_a_trained_router_ignores_what_pads_a_float_batch():
    router = DomainRouter(8, training=Training(pretrain_steps=5, learn_steps=5))
    router.learn(torch.randn(30, 6, 2), domain="low").learn(torch.randn(30, 6, 2) + 9, domain="high")
    routed = RoutedModel(router, {"low": lambda x, **_: ["low"] * len(x), "high": lambda x, **_: ["high"] * len(x)})
    signals = torch.randn(2, 6, 2) + torch.tensor([9, 0]).view(2, 1, 1)
    signals[0, :2] = signals[1, 3:] = torch.nan
    assert routed(signals, attention_mask=signals[..., 0].isfinite()) == ["high", "low"]
    assert routed(signals) == ["high", "low"]


@pytest.mark.parametrize("table", [lambda rows: pd.DataFrame(rows, index=[2, 0, 1]), csr_matrix])
def test_tables_and_sparse_matrices_are_split_by_position(router, table):
    experts = {"a": lambda rows: np.ravel(rows.sum(axis=1)), "b.v2": lambda rows: -np.ravel(rows.sum(axis=1))}
    outputs = RoutedModel(router, experts)(table([[1, 2], [3, 4], [5, 6]]), route_on=[[2], [1], [2]])
    assert outputs.tolist() == [-3, 7, -11]


def test_tuples_of_strings_are_joined_by_row(router):
    routed = RoutedModel(router, dict.fromkeys(router.contexts, lambda rows: ("same",) * len(rows)))
    assert routed(batch(1, 2)) == ("same", "same")


def test_first_mistakes_are_named(router, experts):
    with pytest.raises(TypeError, match="router must be"):
        RoutedModel(experts, router)
    with pytest.raises(TypeError, match="experts must map"):
        RoutedModel(router, list(experts.values()))
    with pytest.raises(TypeError, match="output is a Series"):
        RoutedModel(router, dict.fromkeys(experts, lambda rows: pd.Series(range(len(rows)))))(batch(1, 2))


def test_priors_and_among_go_to_the_router_and_not_to_the_experts(router, experts):
    RoutedModel(router, experts)(batch(1, 2), priors={"a": 0.5}, among=["a", "b.v2"])
    assert router.options == ({"a": 0.5}, ["a", "b.v2"])
