"""What can be set on a comparison."""

from dataclasses import dataclass, field
from typing import Any, Literal

from tddi.settings import check_choice, check_count
from tddi.studies.settings import PART_NAMES, ExperimentSettings, listed

Scenario = Literal["domain", "class", "task"]
# A comparison has named stages in one order, and TDDI as it comes.
EXPERIMENT_ONLY = (
    *("contexts", "boundary_share", "interleave", "merge", "preset", "target_free", *PART_NAMES),
    *("shots", "orders", "subset", "encoder", "rival_encoder", "rivals", "controls", "adapt", "labelled", "fault"),
)


@dataclass(frozen=True, kw_only=True)
class CompareSettings(ExperimentSettings):
    """One stream through several continual learners.

    Args:
        methods: Names such as tddi,joint,ewc+replay, or import paths such as my_module:MyMethod.
            By default all that apply.
        scenario: A stage brings a new domain; or new classes; or a task, which is named at test time.
        classes_per_stage: How many classes a stage brings, by default 2. Tasks are domains unless it is given.
        steps: The gradient steps of each stage.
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
    steps: int = 100
    batch_size: int = 256
    memory: int = 500
    buckets: int = 2**16
    method_settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    tune: bool = False
    tune_stages: int | None = None

    def __post_init__(self) -> None:
        self._refuse(EXPERIMENT_ONLY, "is for tddi experiment, not for a comparison")
        super().__post_init__()
        check_choice("scenario", self.scenario, Scenario)
        for name in ("steps", "batch_size", "memory"):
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
        if self.by_class and self.shift != "natural":
            raise ValueError("stages of classes need a label per sequence, which recipes lack; add --shift natural")

    @property
    def by_class(self) -> bool:
        return self.scenario == "class" or self.classes_per_stage is not None
