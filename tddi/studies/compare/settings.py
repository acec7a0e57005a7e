"""What can be set on a comparison."""

from dataclasses import dataclass, field
from typing import Any, Literal

from tddi.settings import check_choice, check_count
from tddi.studies.settings import OF_CORPORA, PART_NAMES, ExperimentSettings, listed

Scenario = Literal["domain", "class", "task"]
# A comparison has named stages, and no routers beside TDDI.
EXPERIMENT_ONLY = (
    *("contexts", "boundary_share", "interleave", "merge", "target_free", "shots", "orders", "subset"),
    *("rival_encoder", "rivals", "controls", "adapt", "labelled", "fault"),
)
VARIANT = ("preset", "encoder", *PART_NAMES)


@dataclass(frozen=True, kw_only=True)
class CompareSettings(ExperimentSettings):
    """One stream through several continual learners.

    Args:
        methods: Names such as tddi,joint,ewc+replay, or import paths such as my_module:MyMethod.
            By default all that apply.
        scenario: A stage brings a new domain; or new classes; or a task, which is named at test time.
        classes_per_stage: How many classes a stage brings, by default 2. Tasks are domains unless it is given.
        seeds: How many seeds, from --seed on. Each after the first takes the stages in a random order.
        steps: The gradient steps of each stage, for a quick run. By default until held-out accuracy stops improving.
        batch_size: The windows of new data in a step.
        memory: The most sequences that a method may store for replay.
        buckets: The most rows of the backbone's hashed embedding. Large vocabularies want more, which is slower.
        method_settings: Each method's own settings, such as {ewc: {strength: 10}}.
        tune: First choose each method's main setting, unless it is given, on the end of the training data.
        tune_stages: Tune on this many stages, spread along the stream. By default all.
    """

    methods: list[str] | str | None = None
    scenario: Scenario = "domain"
    classes_per_stage: int | None = None
    seeds: int = 1
    steps: int | None = None
    batch_size: int = 256
    memory: int = 500
    buckets: int = 2**16
    method_settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    tune: bool = True
    tune_stages: int | None = None
    _FOR_RECIPES = OF_CORPORA

    def __post_init__(self) -> None:
        self._refuse(EXPERIMENT_ONLY, "is for tddi experiment, not for a comparison")
        super().__post_init__()
        check_choice("scenario", self.scenario, Scenario)
        for name in ("seeds", "batch_size", "memory", *["steps"] * (self.steps is not None)):
            check_count(name, getattr(self, name))
        check_count("buckets", self.buckets, least=2, most=2**24)
        if self.methods is not None:
            object.__setattr__(self, "methods", list(dict.fromkeys(map(str, listed("methods", self.methods)))))
        if self.tune_stages is not None:
            check_count("tune_stages", self.tune_stages, least=2)
        if self.classes_per_stage is not None:
            check_count("classes_per_stage", self.classes_per_stage)
            if self.scenario == "domain":
                raise ValueError("--classes_per_stage needs --scenario class or task")
        if self.classes_of_a_stage(False) and self.on_recipes:
            raise ValueError("stages of classes need a label per sequence, which recipes lack; add --shift natural")

    def classes_of_a_stage(self, by_class: bool) -> int | None:
        return self.classes_per_stage or (2 if self.scenario == "class" and not by_class else None)
