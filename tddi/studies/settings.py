"""What can be set on an experiment, a sweep and a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from itertools import product
from typing import Any, ClassVar, Literal

from tddi.io.layout import Columns, name_of
from tddi.settings import Kind, Preset, Settings, Training, check_choice, check_count, check_positive

_Task = Literal["classes", "regression"]
Fault = Literal["turned", "rewired", "mixed"]
_ON_RECIPES = ("permuted", "frequency-matched")
NAMED = ("permuted-mnist", "split-mnist", "permuted-digits", "split-digits")
AVALANCHE = "an Avalanche benchmark"
PART_NAMES = ("processor", "center", "action_model", "discrepancy")
Scenario = Literal["domain", "class", "task"]
# A comparison has named stages, and no routers beside TDDI.
EXPERIMENT_ONLY = (
    *("contexts", "boundary_share", "interleave", "merge", "target_free", "shots", "orders", "subset"),
    *("rival_encoder", "rivals", "controls", "adapt", "labelled", "fault"),
)
VARIANT = ("preset", "encoder", *PART_NAMES)
# The option of a sweep, and the setting of an experiment that it lists.
SWEPT = {
    "presets": "preset",
    "shifts": "shift",
    "domains": "domains",
    "contexts": "contexts",
    "widths": "width",
    "seeds": "seed",
}
_OF_CORPORA = ("column", "context_tokens", "pretrain_share", "shortest", "domains")
_OF_READING = ("encoding", "delimiter", "sheet", "hub_config", "split")


@dataclass(frozen=True, kw_only=True)
class _Study:
    """What experiments and sweeps share.

    Args:
        data: A file, a folder, `recipe-box`, a Hub data set, or a benchmark: permuted-mnist, split-mnist,
            permuted-digits or split-digits. Without it, a built-in synthetic corpus.
        column: The column with the text.
        adapt: Give the domains no targets. Only pretraining has them or, on natural data, the first domains.
        boundary_share: With contexts, about what share of the windows hold a change of domain.
        interleave: With contexts, shuffle two domains at a time together.
        merge: Merge the windows of one domain. By default on, except for the paper preset.
        context_tokens: The most tokens that a domain has to learn from.
        pretrain_share: The share of recipes for pretraining.
        test_share: The share of recipes, or of each natural domain with no test file, for testing.
        test_sentences: The most test sentences of each domain.
        shortest: The fewest tokens of a test sentence.
        training: Network sizes and training lengths.
        processor: The import path of a factory that replaces the preset's processor.
        center: The same for Center.
        action_model: The same for ActionModel.
        discrepancy: The import path of a function that replaces the top-down term.
    """

    data: str | None = None
    column: str | None = None
    adapt: bool = False
    boundary_share: float = 0.33
    interleave: bool = False
    merge: bool | None = None
    context_tokens: int | None = None
    pretrain_share: float = 0.55
    test_share: float = 0.1
    test_sentences: int = 6000
    shortest: int = 6
    training: Training = field(default_factory=Training)
    processor: str | None = None
    center: str | None = None
    action_model: str | None = None
    discrepancy: str | None = None

    def __post_init__(self) -> None:
        for name in ("data", "test"):
            if (source := getattr(self, name)) is not None:
                object.__setattr__(self, name, AVALANCHE if hasattr(source, "train_stream") else name_of(source))
        if isinstance(self.training, dict):
            object.__setattr__(self, "training", Training(**self.training))
        for name in PART_NAMES:
            if not isinstance(getattr(self, name), str | None):
                raise TypeError(f"{name} must be an import path such as 'my_package.parts:factory'")
        check_count("test_sentences", self.test_sentences)
        check_count("shortest", self.shortest, least=2)
        if self.context_tokens is not None:
            check_count("context_tokens", self.context_tokens)
        check_positive("boundary_share", self.boundary_share, below=10)
        check_positive("pretrain_share", self.pretrain_share)
        check_positive("test_share", self.test_share, below=1)


@dataclass(frozen=True, kw_only=True)
class _Natural(Columns):
    """What applies to natural domains only.

    Args:
        target: The column to predict. By default target, tags or label; '' measures routing alone.
        task: By default, targets with decimals are real numbers and others are classes.
        kind: Whether lists of whole numbers are tokens or the readings of one channel, which are vectors.
        channels_first: Whether an array in the data is [channels, steps], and not [steps, features].
        test: The test data. By default test.* beside a folder's train.*, or else the end of each domain.
        shots: Train on this many rows of each domain, drawn by the seed. By default on all.
        orders: How many orders of the domains to learn: the data's own, smallest first, then random ones.
        subset: Labels of whole sequences, such as walking,jogging, whose routing error is also given together.
        encoder: A Hugging Face model whose sentence embeddings the model and the vector rivals read.
        rival_encoder: A Hugging Face model for two rivals, LDA and logistic regression on its sentence embeddings.
        rivals: Tune and measure the rival routers: true, false, or joint for the jointly trained ones alone.
        controls: Train again without targets, and with a static Center.
        labelled: With adapt, how many of the first domains have targets.
        fault: With adapt, how each later domain's signals are spoiled at random: turned, rewired or mixed.
    """

    target: str | None = None
    task: _Task | None = None
    kind: Kind | None = None
    channels_first: bool | None = None
    test: str | None = None
    shots: int | None = None
    orders: int = 1
    subset: list[str | int] | str | int | None = None
    encoder: str | None = None
    rival_encoder: str | None = None
    rivals: bool | Literal["joint"] = True
    controls: bool = True
    labelled: int = 1
    fault: Fault | None = None

    @property
    def columns(self) -> Columns:
        return Columns(**{column.name: getattr(self, column.name) for column in fields(Columns)})

    @property
    def subset_labels(self) -> list[str]:
        given = self.subset if isinstance(self.subset, list | tuple) else str(self.subset).split(",")
        return [] if self.subset is None else [str(label).strip() for label in given]


@dataclass(frozen=True, kw_only=True)
class ExperimentSettings(_Study, _Natural):
    """One run of an experiment.

    Args:
        preset: `default`, or `paper` for the published architecture and losses.
        shift: How domains differ: ids permuted anywhere, or only among ids of about the same frequency,
            or as the data's own domain column says: permuted, frequency-matched or natural. Or the import path
            of your own function of a benchmark and a seed.
        width: The size of a macro state.
        domains: The number of domains.
        contexts: Give no domain names: learn from a stream, in this many windows.
        seed: Seeds the split, the permutations and the training.
        target_free: On recipes, also measure a DomainRouter that pretrains on the first domain alone.
    """

    preset: Preset = "default"
    shift: str = "permuted"
    width: int = 48
    domains: int = 7
    contexts: int | None = None
    seed: int = 0
    target_free: bool = False
    _FOR_RECIPES: ClassVar[tuple[str, ...]] = (*_OF_CORPORA, "preset", "target_free")

    def __post_init__(self) -> None:
        super().__post_init__()
        Settings(self.width, self.seed, self.preset, training=self.training, merge=bool(self.merge))
        if self.shift not in (*_ON_RECIPES, "natural") and ":" not in str(self.shift):
            raise ValueError(
                "shift must be one of permuted, frequency-matched, natural, or an import path such as "
                f"my_module:my_shift, but got {self.shift!r}"
            )
        if self.data in (*NAMED, AVALANCHE):
            self._refuse(["test", *(own.name for own in fields(Columns))], f"is for files, not for {self.data}")
            if self.shift == "permuted":  # the default, where a benchmark brings its own domains
                object.__setattr__(self, "shift", "natural")
        check_count("domains", self.domains, least=2, most=1000)
        if self.contexts is not None:
            check_count("contexts", self.contexts)
        elif self.interleave:
            raise ValueError("interleave needs a stream; add --contexts")
        if not self.on_recipes:
            self._check_natural()
        else:
            self._refuse([own.name for own in fields(_Natural) if own.name not in _OF_READING], "needs --shift natural")
            check_positive("pretrain_share + test_share", self.pretrain_share + self.test_share, below=1)

    @property
    def on_recipes(self) -> bool:
        return self.shift in _ON_RECIPES

    def classes_of_a_stage(self, by_class: bool) -> int | None:
        """How many labels make a stage, if the data must be regrouped so. It may come `by_class` already."""
        return None

    def _check_natural(self) -> None:
        self._refuse(self._FOR_RECIPES, f"is for recipes, not for --shift {self.shift}")
        Columns.__post_init__(self)
        target, domain = (str(name).strip().casefold() for name in (self.target, self.domain or "domain"))
        if self.target and target in [own.strip().casefold() for own in self.channel_names or [self.input or "text"]]:
            raise ValueError(f"--target {self.target} is also the input, so the answer would be given away")
        if self.target and target == domain and self.contexts is not None:
            raise ValueError(f"--target {self.target} is also the domain, which a stream must hide; give --target ''")
        check_count("labelled", self.labelled)
        if self.fault is not None:
            check_choice("fault", self.fault, Fault)
        if self.adapt:
            self._refuse(
                ("contexts", "orders", "subset", "encoder", "rival_encoder"), "does not go with --adapt on natural data"
            )
        else:
            self._refuse(("labelled", "fault"), "needs --adapt")
        check_count("orders", self.orders, most=1000)
        if self.shots is not None:
            check_count("shots", self.shots)
        if self.rivals not in (True, False, "joint"):
            raise ValueError(f"rivals must be true, false or joint, but got {self.rivals!r}")
        if self.task is not None:
            check_choice("task", self.task, _Task)
        if self.data is None:
            raise ValueError(f"--shift {self.shift} needs --data")
        if self.contexts is not None and self.orders > 1:
            raise ValueError("a stream has no order of domains; with --contexts, set --orders 1")
        for name in ("encoder", "rival_encoder"):
            if not isinstance(getattr(self, name), str | None):
                raise TypeError(f"{name} must be the name or the folder of a Hugging Face model")

    def _refuse(self, names: Sequence[str], reason: str) -> None:
        for option in fields(self):
            if option.name in names and getattr(self, option.name) != option.default:
                raise ValueError(f"--{option.name} {reason}")


@dataclass(frozen=True, kw_only=True)
class SweepSettings(_Study, _Natural):
    """An experiment for every combination of some settings. A list can be written with commas: 16,32,48.

    Args:
        widths: The sizes of a macro state.
        seeds: How many seeds, from 0.
        presets: Any of default and paper.
        shifts: Any of permuted and frequency-matched; or natural, and import paths of your own shifts.
        domains: The numbers of domains.
        contexts: The numbers of windows of an unlabelled stream; 0 is named domains.
    """

    widths: int | list[int] | str = "16,32,48"
    seeds: int = 3
    presets: list[str] | str = "default"
    shifts: list[str] | str = "permuted"
    domains: int | list[int] | str = 7
    contexts: int | list[int] | str = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("seeds", self.seeds)
        if len({cell.on_recipes for cell in self.cells()}) > 1:
            raise ValueError("--shifts mixes shifts of recipes with others, which read other data; sweep them apart")

    def cells(self) -> list[ExperimentSettings]:
        fixed = {name: value for name, value in vars(self).items() if name not in SWEPT}
        values = {setting: listed(name, getattr(self, name)) for name, setting in SWEPT.items()}
        values["seed"], values["contexts"] = list(range(self.seeds)), [count or None for count in values["contexts"]]
        cells = (dict(zip(values, cell, strict=True)) for cell in product(*values.values()))
        return list(dict.fromkeys(ExperimentSettings(**fixed, **cell) for cell in cells))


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
    _FOR_RECIPES = _OF_CORPORA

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


def listed(name: str, given: Any) -> list[Any]:
    if isinstance(given, str):
        given = [int(item) if item.isdecimal() else item for item in given.replace(",", " ").split()]
    items = list(given) if hasattr(given, "__iter__") else [given]
    if not items:
        raise ValueError(f"{name} lists nothing")
    return [item.item() if hasattr(item, "item") else item for item in items]
