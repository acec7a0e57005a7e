"""Priors, a choice of contexts, the likeliest few, and chats."""

import copy
import json
import pickle

import numpy as np
import pytest

from tddi import TDDI, DomainRouter
from tddi.cli import main
from tests.samples import requests

NAMES = ["a", "b", "c", "d"]
MIXED = [text for topic in range(6) for text in requests(topic, 10, seed=1)]


def trained(names):
    router = DomainRouter()
    for name in names:
        router.learn(requests(NAMES.index(name), 40), domain=name)
    return router


@pytest.fixture(scope="module")
def router():
    return trained(NAMES)


@pytest.mark.parametrize(
    ("priors", "shares"),
    [
        ({"a": 0.7}, [0.7, 0.1, 0.1, 0.1]),
        ({"b": 0}, [1, 0, 1, 1]),
        ({"c": 1}, [0, 0, 1, 0]),
        ({"a": 5, "b": 1, "c": 30, "d": 4}, [5, 1, 30, 4]),
    ],
)
def test_priors_follow_the_rule_of_bayes(router, priors, shares):
    plain, routing = router.route(MIXED, exact=True), router.route(MIXED, priors=priors)
    joint = plain.probabilities * shares
    np.testing.assert_allclose(routing.probabilities, joint / joint.sum(1, keepdims=True), atol=1e-9)
    assert routing.domains == [NAMES[column] for column in joint.argmax(1)]
    assert (routing.unknown == plain.unknown).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"priors": {"e": 0.5}}, "no context has that name"),
        ({"priors": {"a": 0.7, "b": 0.7}}, "add up to 1.4"),
        ({"priors": {"a": float("nan")}}, "at least 0"),
        ({"priors": dict.fromkeys(NAMES, 0)}, "every prior is 0"),
        ({"priors": [0.5, 0.5]}, "must map"),
        ({"among": ["a", "e"]}, "no context is named 'e'"),
        ({"among": []}, "empty"),
        ({"among": "ab"}, "one string"),
    ],
)
def test_a_wrong_choice_names_its_cause(router, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        router.route(MIXED, **options)


def test_among_answers_as_a_model_without_the_others(router):
    routing = router.route(MIXED, among=["c", "a"], priors={"d": 0.9})
    rest = copy.deepcopy(router).forget("b").forget("d").route(MIXED)
    assert routing.contexts == ["a", "c"]
    np.testing.assert_allclose(routing.probabilities, rest.probabilities)
    np.testing.assert_allclose(routing.novelty, rest.novelty)
    assert pickle.loads(pickle.dumps(router)).route(MIXED, among=["a", "c"]).domains == routing.domains


def test_predict_follows_a_routing_among_some():
    model = TDDI(width=8)
    for topic, name in enumerate(NAMES[:3]):
        model.learn(requests(topic, 10), [name.upper()] * 10, domain=name)
    texts = requests(0, 3) + requests(2, 3)
    assert model.predict(texts, routing=model.route(texts, among=["b", "c"], priors={"b": 0})) == ["C"] * 6


def test_top_lists_the_likeliest_in_order(router):
    routing = router.route(MIXED, exact=True)
    for top, row in zip(routing.top(3), routing.probabilities, strict=True):
        assert list(top.items()) == sorted(zip(NAMES, row, strict=True), key=lambda pair: -pair[1])[:3]
    assert list(router.route(MIXED[:1], priors={"b": 1}).top(9)[0]) == ["b"]


def test_a_chat_is_routed_on_the_turns_of_its_user(router):
    first, second = requests(2, 2, seed=1)
    chat = [
        {"role": "system", "content": " ".join(requests(0, 20))},
        {"role": "user", "content": first},
        {"role": "assistant", "content": None, "tool_calls": []},
        {"role": "User", "content": [{"type": "image"}, {"type": "text", "text": second}]},
    ]
    routing = router.route([chat, f"{first}\n{second}"], exact=True)
    assert routing.domains == ["c", "c"]
    np.testing.assert_allclose(*routing.discrepancy, rtol=1e-5)
    for inputs, cause in ((chat, "one chat"), ([chat[:1]], "no message whose role"), ([[{"text": "x"}]], 'no "role"')):
        with pytest.raises((TypeError, ValueError), match=cause):
            router.route(inputs)


def test_the_command_gives_what_python_does(router, tmp_path, capsys):
    router.save(tmp_path / "model")
    (tmp_path / "new.txt").write_text("\n".join(MIXED))
    options = ["--top", "2", "--novelty", "--explain", "--among", "a, b,c", "--priors", "a=0.5"]
    main(["route", str(tmp_path / "model"), str(tmp_path / "new.txt"), *options])
    answers = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    routing = router.route(MIXED, among=["a", "b", "c"], priors={"a": 0.5})
    assert [own["top"] for own in answers] == [pytest.approx(top, abs=1e-6) for top in routing.top(2)]
    assert [own["novelty"] for own in answers] == pytest.approx(routing.novelty, abs=1e-5)
    assert [own["explanation"]["runner_up"] for own in answers] == [list(top)[1] for top in routing.top(2)]


def test_one_small_context_among_many_can_still_tell_what_is_unknown():
    router = DomainRouter()
    for topic in range(8):
        router.learn(requests(topic, 6), domain=str(topic))
    routing = router.route([*requests(7, 5, seed=1), "qzx wvvy 7777 日本語 zzzyx"], among=["7"])
    assert routing.judged.all()
    assert routing.unknown.tolist() == [False] * 5 + [True]
