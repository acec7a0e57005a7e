"""Kill writers at random moments, and print what they left: python tests/crashes.py FOLDER KILLS [SWEEP_KILLS]"""

import json
import os
import random
import resource
import shutil
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import psutil
import torch

import tddi
import tddi.studies.sweep
from tddi.cli import main
from tddi.commands.folder import holds_model, usual_columns
from tddi.data.synthetic import synthetic_recipes

TINY = ["--training.pretrain_steps=2", "--training.learn_steps=2"]


def in_a_child(work):
    """The child leads a session, by which its orphans can be found."""
    if child := os.fork():
        return child
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        work()
    finally:
        os._exit(0)


def timed(work):
    start = time.perf_counter()
    os.waitpid(in_a_child(work), 0)
    return time.perf_counter() - start


def killed(work, seconds):
    child = in_a_child(work)
    time.sleep(random.uniform(0, seconds))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)


def crash_models(folder, kills):
    model, data = folder / "model", folder / "data.csv"
    data.write_text("text,language\nle chat dort,fr\nun chien court,fr\n")
    old = tddi.DomainRouter(width=4, training=tddi.Training(pretrain_steps=2, learn_steps=2))
    old.learn(["the cat sleeps", "a dog runs"], domain="en").save(model)

    def learn():
        main(["learn", str(model), str(data), "--domain=language", "--width=4", *TINY])

    def learn_first():
        shutil.rmtree(model)
        killed(learn, 1.2 * first_seconds)

    def save():
        for version in cycle([new, old]):
            version.save(model, overwrite=True)

    def learn_on_a_full_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        size = next(model.glob("*.safetensors")).stat().st_size
        resource.setrlimit(resource.RLIMIT_FSIZE, (random.randrange(size),) * 2)
        learn()

    def state():
        if not holds_model(model):
            return "no model"
        domains = tddi.load(model).route(["the cat", "le chat"]).domains
        return " ".join([*domains, *filter(None, [usual_columns(model).domain])])

    seconds, new = timed(learn), tddi.load(model)
    shutil.rmtree(model)
    first_seconds = timed(learn)
    accidents = {
        "save": lambda: killed(save, 0.05),
        "learn": lambda: killed(learn, 1.2 * seconds),
        "first learn": learn_first,
        "full disk": lambda: timed(learn_on_a_full_disk),
    }
    found = {name: Counter() for name in accidents}
    for name, accident in accidents.items():
        for _ in range(kills):
            shutil.rmtree(model, ignore_errors=True)
            old.save(model, overwrite=True)
            accident()
            found[name][state()] += 1
    return found


def running(session):
    members = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getsid(process.pid) == session and process.status() != psutil.STATUS_ZOMBIE:
                members.append(process)
    return members


def has_ended(session, seconds):
    deadline = time.monotonic() + seconds
    while (members := running(session)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not members


def victims(whom, session):
    workers = []
    for process in running(session):
        with suppress(psutil.Error):
            if "--process-name" in process.cmdline():
                workers.append(process.pid)
    return {"sweep": [session], "worker": random.sample(workers, len(workers))[:1], "all": [session, *workers]}[whom]


def crash_sweeps(folder, kills):
    """Each sweep is killed and resumed until it finishes, and is then compared with one that ran unbroken."""
    data, out = folder / "recipes.txt", folder / "sweep"
    data.write_text("\n".join(text.replace("\n", " ") for text in synthetic_recipes(150)))
    options = ["--widths=4,8", "--seeds=2", "--domains=2", "--test_sentences=40", "--workers=1", *TINY]

    def sweep():
        main(["sweep", f"--data={data}", f"--out={out}", *options])
        (out / "finished").touch()

    seconds, unbroken, found = timed(sweep), (out / "results.csv").read_bytes(), Counter()
    shutil.rmtree(out)
    while kills or out.exists():
        is_fresh, start = not out.exists(), time.perf_counter()
        child, pids = in_a_child(sweep), []
        if kills and not has_ended(child, random.uniform(0, seconds)):
            whom = random.choice(["sweep", "worker", "all"])
            for pid in (pids := victims(whom, child)):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            found[f"killed {whom}"] += bool(pids)
            kills -= bool(pids)
        if not has_ended(child, 30 + 3 * seconds):
            found["left running"] += 1
            os.killpg(child, signal.SIGKILL)
        os.waitpid(child, 0)
        if is_fresh and not pids:
            seconds = time.perf_counter() - start  # the machine's load changes
        if (out / "finished").exists():
            found["same results" if (out / "results.csv").read_bytes() == unbroken else "other results"] += 1
            shutil.rmtree(out)
            print(dict(found), file=sys.stderr)
        elif not kills and not pids:
            raise RuntimeError("the sweep failed although nothing was killed")
    return found


if __name__ == "__main__":
    torch.set_num_threads(1)
    folder, kills, *sweep_kills = Path(sys.argv[1]), *map(int, sys.argv[2:])
    folder.mkdir(parents=True, exist_ok=True)
    sweeps = {"sweep": crash_sweeps(folder, *sweep_kills)} if sweep_kills else {}
    print(json.dumps(crash_models(folder, kills) | sweeps))
