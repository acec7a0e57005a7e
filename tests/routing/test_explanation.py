import numpy as np
import pytest

from tddi import TDDI, DomainRouter
from tests.samples import bumps, requests, table_rows


def trained(sample, model):
    for number, name in enumerate("abc"[: 2 + (sample is not bumps)]):
        rows = sample(number, 40)
        model.learn(rows, *[[[name] * 8] * 40] * model.settings.has_targets, domain=name)
    return model


@pytest.mark.parametrize(
    ("sample", "kind"), [(requests, DomainRouter), (requests, TDDI), (bumps, DomainRouter), (table_rows, DomainRouter)]
)
def test_the_terms_add_up_to_the_log_odds(sample, kind):
    model, rows = trained(sample, kind(width=8)), [*sample(0, 5, seed=1), *sample(1, 5, seed=1)]
    routing = model.route(rows, exact=True, priors={"b": 0.8})
    for explanation, top in zip(model.explain(rows, priors={"b": 0.8}), routing.top(2), strict=True):
        assert [explanation.domain, explanation.runner_up] == list(top)
        assert "correction" not in explanation.terms
        assert sum(map(abs, explanation.shares.values())) == pytest.approx(1)
        if explanation.runner_up_probability > 1e-300:
            assert explanation.lead == pytest.approx(np.log(np.divide(*top.values())), abs=1e-2)


def test_the_words_of_a_topic_decide():
    router = DomainRouter()
    router.learn([f"please tell me about my {word} today" for word in ("loan", "savings", "balance")], domain="bank")
    router.learn([f"please tell me about my {word} today" for word in ("flight", "hotel", "luggage")], domain="trip")
    clear, mixed, empty = router.explain(["tell me about my hotel", "my savings and balance and flight", ""])
    assert (clear.domain, clear.deciding(1)[0][0]) == ("trip", "hotel")
    assert {word for word, _ in mixed.deciding(2)} == {"savings", "balance"}
    assert mixed.against(1)[0][0] == "flight"
    assert "'bank'" in str(mixed).splitlines()[0]
    assert (empty.lead, empty.deciding()) == (0, [])
    assert router.explain([]) == []


def test_the_frames_of_a_bump_decide():
    explanations = trained(bumps, DomainRouter(width=8)).explain(bumps(1, 10, seed=1))
    assert abs(np.mean([own.steps for own in explanations], axis=0).argmax() - 28) <= 5


def test_a_lone_context_has_no_runner_up_and_a_correction_shows():
    router, text = trained(requests, DomainRouter()), requests(0, 1, seed=1)
    for options in ({"among": ["b"]}, {"priors": {"b": 1}}):
        (lone,) = router.explain(text, **options)
        assert (lone.domain, lone.runner_up, lone.terms) == ("b", None, {})
    (corrected,) = router.learn(text, domain="c").explain(text)
    assert max(corrected.shares, key=corrected.shares.get) == "correction"
