import re
from dataclasses import asdict
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import binomtest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tddi.studies.metrics import forgetting
from tddi.studies.reporting import compare, experiment, summary_text, sweep, write_report
from tddi.studies.reporting.document import by_stage
from tddi.studies.reporting.published import comparable
from tddi.studies.reporting.text import as_latex, rate
from tddi.studies.settings import ExperimentSettings

MATRIX = [[0.6, 0.3, None], [0.8, 0.9, 0.4], [0.5, 0.7, 0.9]]


def comparison(quick=False):
    shared = {"average_accuracy": 0.7, "backward_transfer": None, "forward_transfer": 0.0, "seconds": 2.0}
    shared |= {"stored_bytes": 0, "seeds": 3, "test_labels": 1200}
    rows = [
        {"method": method, "family": family, "blind": "oracle" not in method, "parameters": size, **shared}
        | {"accuracy": final, "accuracy_low": final - 0.02, "accuracy_high": final + 0.02, "forgetting": 1 - final}
        for method, family, final, size in [
            ("tddi (oracle)", "TDDI", 0.9, 5000),
            ("tddi", "TDDI", 0.8, 5000),
            ("my_methods:Last", "own", 0.5, None),
        ]
    ]
    return {
        "settings": {"shift": "natural", "scenario": "class", "steps": None, "width": 8, "seed": 0, "seeds": 3},
        "data": {"name": "<script>\x1b", "synthetic": False, "stages": [*"abc"]}
        | {"test_sequences": 1200, "sample_sequences": 90},
        "rows": rows,
        "matrices": {row["method"]: MATRIX for row in rows},
        "error_by_stage": {"tddi": [[0, 1, 1], [0.1, 0.3, 1], [0.2, 0.3, 0.4]]},
        "routing_error": None,
        "quick": quick,
        **{key: {} for key in ("skipped", "failures", "tuning")},
    }


def cell(width, error, **settings):
    return {
        "settings": asdict(ExperimentSettings(width=width, **settings)),
        "domains": [*"abcdefg"],
        "data": {"test_sentences": 1000, "per_token_sentences": 100, "stage_sentences": 10},
        "metrics": {"error_sequence": error, "error_sequence_unigram": 0.0, "forgetting": 0.0}
        | {"accuracy_routed": 0.5, "accuracy_oracle": 0.6},
        "timings": {"pretrain": width, "learn": 1, "evaluate": 100},
    }


def test_a_rate_has_its_count_and_wilsons_interval():
    rng = np.random.default_rng(0)
    for total in rng.integers(1, 900, 30).tolist():
        for hits in (0, int(rng.integers(total)), total):
            low, high, count = re.fullmatch(r"\S+% \[([\d.]+), ([\d.]+)\] (\S+)", rate(hits / total, total)).groups()
            wanted = binomtest(hits, total).proportion_ci(method="wilson")
            assert (float(low), float(high)) == pytest.approx((100 * wanted.low, 100 * wanted.high), abs=0.0051)
            assert count == f"{hits}/{total}"
    assert rate(0.5, 100, of_steps=True) == "50.00% [40.38, 59.62] n=100"


def test_latex_shows_any_text_as_text():
    lines = as_latex([["a_b", "5%"], ["[x]\\input{f}", "$&#~^<"], ["*\n\n", ""]]).splitlines()
    assert lines[2] == r"a\_b & 5\% \\"
    assert lines[4] == r"{[}x{]}\textbackslash{}input\{f\} & \$\&\#\textasciitilde{}\textasciicircum{}\textless{} \\"
    assert lines[5] == r"'{*}\textbackslash{}n\textbackslash{}n' &  \\"


def test_the_forgetting_curve_ends_at_the_metric():
    rng = np.random.default_rng(0)
    for count in range(2, 8):
        matrix, arrivals = rng.random((count, count)), rng.permutation(count)
        curve = by_stage("accuracy", matrix, arrivals=arrivals + 1)["forgetting"]
        assert curve[count] == pytest.approx(forgetting(matrix, arrivals))
    assert by_stage("mae", [[1, 3, 9, 9], [2, 6, 1, 1]], [2, 4]) == {"mae": {2: 2, 4: 2.5}, "forgetting": {4: 2}}


def test_a_streams_curves_count_a_domain_from_when_it_arrives():
    results = {"accuracy_by_stage": [[0.1, 0.9], [0.6, 0.8]], "error_by_stage": [[1, 0], [0.2, 0.2]]}
    curves = experiment.curves(results | {"timeline": {"domains": [[0, 5], [0, 5], [5, 0], [4, 1]]}})
    assert curves["accuracy"] == pytest.approx({1: 0.9, 2: 0.7})
    assert curves["routing_error"] == pytest.approx({1: 0, 2: 0.2})


def test_a_report_replaces_its_own_files_and_keeps_the_users(tmp_path):
    tuned = comparison() | {"rows": [], "tuning": {"ewc": [{"settings": {"strength": 1}, "accuracy": 0.5}]}}
    write_report("compare", tuned, tmp_path)
    assert r"ewc & strength 1 & 50.00\%" in (tmp_path / "tables/tuning.tex").read_text()
    (tmp_path / "tables/mine.tex").write_text("mine")
    write_report("compare", comparison(quick=True), tmp_path)
    assert {path.name for path in (tmp_path / "tables").iterdir()} == {"mine.tex", "results.tex"}
    assert "quick comparison" in (tmp_path / "tables/results.tex").read_text()
    assert "<script>" not in (tmp_path / "report.html").read_text()
    tags = [ElementTree.parse(path).getroot().tag for path in (tmp_path / "figures").iterdir()]
    assert tags == ["{http://www.w3.org/2000/svg}svg"] * 2
    board = EventAccumulator(str(tmp_path / "tensorboard/stages/tddi")).Reload()
    wanted = {"accuracy": {1: 0.6, 2: 0.85, 3: 0.7}, "forgetting": {2: -0.2, 3: 0.25}}
    for measure, curve in (wanted | {"routing_error": {1: 0, 2: 0.2, 3: 0.3}}).items():
        events = board.Scalars(f"by_stage/{measure}")
        assert len(events) == len(curve)
        assert {event.step: event.value for event in events} == pytest.approx(curve)


def test_a_comparison_shows_intervals_and_only_what_tells_methods_apart():
    text = summary_text("compare", comparison())
    header, *rows = (re.split(" {2,}", line) for line in text.split("\n\n")[1].splitlines())
    assert header[1:] == ["final", "95% interval", "seeds", "labels", "forgetting", "seconds", "parameters", "stored"]
    assert rows[0] == ["tddi (oracle)", "90.00", "88.00 to 92.00", "3", "1,200", "10.00", "2.0", "5,000"]
    assert rows[2][-1] == "-"
    assert "Every method's average accuracy is 70.00%." in text
    assert "\x1b" not in text
    assert "quick" not in text
    assert "This is a quick comparison" in summary_text("compare", comparison(quick=True))
    assert [axes.get_xlabel() for axes in compare.report(comparison()).parts[-1].draw().axes] == ["final accuracy"]


def test_a_sweep_draws_zero_as_zero_and_no_panel_of_a_constant():
    cells = [cell(16, 0.2), cell(32, 0.0)]
    results = {"settings": {"adapt": False}, "data": {"name": "x"}, "failures": [], "cells": cells}
    panels = {axes.get_title(): axes for axes in sweep.report(results).parts[0].draw().axes}
    assert "forgetting" not in panels
    assert [list(line.get_ydata()) for line in panels["routing error"].lines] == [[0.2, 0], [0, 0]]
    assert panels["routing error"].get_ylim()[0] <= 0
    assert list(panels["seconds of training"].lines[0].get_ydata()) == [17, 33]


def test_published_figures_appear_only_beside_their_protocol():
    assert comparable(ExperimentSettings(data="recipe-box"))["error_step_oracle"] == 0.0077
    assert comparable(ExperimentSettings(data="recipe-box", contexts=105, width=16)) == {"error_sequence": 0.287}
    others = [{"data": None}, {"data": "novels.txt"}, {"shift": "frequency-matched"}, {"width": 20}, {"domains": 3}]
    others += [{"adapt": True}, {"context_tokens": 1000}, {"contexts": 105, "width": 16, "interleave": True}]
    for other in others:
        assert comparable(ExperimentSettings(**{"data": "recipe-box", **other})) == {}
    for metric, stars in (("accuracy_routed", 0), ("accuracy_oracle", 1)):
        sweep.draw(axes := Figure().subplots(), [cell(16, 0.1, data="recipe-box")], (metric,))
        assert sum(line.get_marker() == "*" for line in axes.lines) == stars
