import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback, LightningModule
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import CSVLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tddi import TDDI, DomainRouter


class Watcher(Callback):
    def __init__(self):
        self.jobs = {}

    def on_train_end(self, trainer, module):
        assert isinstance(module, LightningModule)
        assert isinstance(trainer.optimizers[0], torch.optim.Optimizer)
        self.jobs[module.job.name] = trainer.global_step, trainer.precision


def test_callbacks_loggers_and_precision_reach_every_trainer(train_cloze, tmp_path):
    watcher, logger = Watcher(), CSVLogger(tmp_path, name="", version="")
    train_cloze("ab", trainer={"callbacks": [watcher], "logger": logger, "precision": "32-true"})
    assert list(watcher.jobs) == ["pretrain", "context/a", "context/b"]
    assert watcher.jobs["pretrain"] == (120, "32-true")
    header = (tmp_path / "metrics.csv").read_text().splitlines()[0].split(",")
    assert {"pretrain/train_center", "context/b/held_out_task"} <= set(header)


def test_a_callback_can_stop_training_by_the_held_out_loss(train_cloze):
    watcher = Watcher()
    train_cloze("", trainer={"callbacks": [watcher, EarlyStopping("held_out_loss", stopping_threshold=1e9)]})
    assert watcher.jobs["pretrain"][0] == 15  # the first of 8 checks in 120 steps


def test_an_own_loss_decides_what_is_learned(language, quick):
    def next_class(outputs):
        return torch.nn.functional.cross_entropy(outputs.scores, (outputs.targets + 1) % 3) + outputs.center_loss

    inputs = np.random.default_rng(0).integers(3, size=(300, 6))
    inputs[0, :3] = range(3)  # so that each label is its own index
    model = TDDI(width=8, training=quick, loss=next_class).learn(inputs, inputs, domain="a")
    assert np.mean(model.predict(inputs) == (inputs + 1) % 3) > 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trainer": {"devices": 2}}, "pass device= and devices="),
        ({"trainer": {"precision": "bf16-true"}}, "precision must be"),
        ({"trainer": {"logger": True}}, "one of Lightning's loggers"),
        ({"loss": "mse"}, "loss= takes a function"),
        ({"loss": lambda outputs: outputs.states.sum(1)}, "one number"),
    ],
)
def test_bad_training_options_name_their_cause(train_cloze, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        train_cloze("", **options)


def test_several_devices_in_a_notebook_say_what_to_do(train_cloze, monkeypatch):
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    with pytest.raises(RuntimeError, match="pass devices=1, or pretrain in a script"):
        train_cloze("", devices=2)


def test_a_term_without_weight_takes_no_gradient_steps(language):
    watcher = Watcher()
    router = DomainRouter(weights={"top_down": 0}, trainer={"callbacks": [watcher]})
    for domain in "ab":
        router.learn(language.sample(100, domain)[0], domain=domain)
    assert router.route(language.sample(50, "b", seed=1)[0]).domains == ["b"] * 50
    assert not watcher.jobs


def test_the_callers_process_is_left_alone(train_cloze, language, tmp_path, monkeypatch, capfd, recwarn):
    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return generators, torch.get_num_threads(), Path.cwd(), dict(os.environ), torch.is_grad_enabled()

    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    with torch.no_grad():
        before = state()
        train_cloze("a").save(tmp_path / "model")
        TDDI.load(tmp_path / "model").predict(language.sample(5)[0])
        assert state() == before
    assert list(Path.cwd().iterdir()) == []
    assert capfd.readouterr() == ("", "")
    assert [str(warning.message) for warning in recwarn] == []


def test_each_context_has_its_own_curves_and_a_progress_bar(train_cloze, language, tmp_path, capsys):
    train_cloze("ab", log_dir=tmp_path, verbose=True).learn(*language.sample(100, "a", seed=1), domain="a")
    events = EventAccumulator(str(tmp_path)).Reload()
    assert {tag.rpartition("/")[0] for tag in events.Tags()["scalars"]} == {
        "pretrain",
        "context/a",
        "context/b",
    }
    steps = [event.step for event in sorted(events.Scalars("context/a/held_out_task"), key=lambda e: e.wall_time)]
    assert len(steps) >= 4
    assert steps == sorted(set(steps))
    assert "context/b" in capsys.readouterr().err


def test_two_processes_pretrain_together_quietly(train_cloze, model, language, capfd):
    shared = train_cloze("ab", devices=2)
    inputs, targets = language.sample(200, "b", seed=1)
    assert shared.route(inputs).domains == ["b"] * 200
    assert np.mean(np.array(shared.predict(inputs)) == targets) > 0.85
    assert not np.array_equal(*(one.macro_states(inputs, domain="b") for one in (shared, model)))
    assert capfd.readouterr() == ("", "")
    assert "MASTER_PORT" not in os.environ


def test_calls_without_gradient_steps_import_nothing_slow_and_leave_no_thread(model, tmp_path):
    model.save(tmp_path)
    program = (
        "import sys, threading, tddi;"
        "tddi.load(sys.argv[1]).learn([[1, 2]], [[3, 4]], domain='a').predict([[1, 2]]);"
        "assert threading.active_count() == 1;"
        "print(sorted({'lightning', 'datasets', 'matplotlib', 'scipy', 'torch._dynamo'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True) == "[]\n"
