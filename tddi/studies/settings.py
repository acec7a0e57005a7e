"""What can be set on an experiment."""

from dataclasses import dataclass, field

from tddi.settings import Preset, Settings, Shift, Training, check_choice, check_count, check_positive

PART_NAMES = ("processor", "center", "action_model", "discrepancy")


@dataclass(frozen=True)
class ExperimentSettings:
    """One run of the permuted-recipe experiment.

    Args:
        data: A file, a folder, `recipe-box` or a Hub data set. Without it, a built-in synthetic corpus.
        column: The column with the text.
        preset: `default`, or `paper` for the published architecture and losses.
        shift: How domains differ: ids permuted anywhere, or only among ids of about the same frequency.
        width: The size of a macro state.
        domains: The number of domains.
        contexts: Give no domain names: learn from a stream, in this many windows.
        boundary_share: About what share of those windows hold a change of domain.
        interleave: Shuffle two domains at a time together in the stream.
        merge: Merge the windows of one domain. By default on, except for the paper preset.
        seed: Seeds the split, the permutations and the training.
        context_tokens: The most tokens that a domain has to learn from.
        pretrain_share: The share of recipes for pretraining.
        test_share: The share of recipes for testing. The contexts divide the rest.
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
    preset: Preset = "default"
    shift: Shift = "permuted"
    width: int = 48
    domains: int = 7
    contexts: int | None = None
    boundary_share: float = 0.33
    interleave: bool = False
    merge: bool | None = None
    seed: int = 0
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
        Settings(self.width, self.seed, self.preset, training=self.training, merge=bool(self.merge))
        check_choice("shift", self.shift, Shift)
        check_count("domains", self.domains, least=2, most=1000)
        check_count("test_sentences", self.test_sentences)
        check_count("shortest", self.shortest, least=2)
        for name in ("contexts", "context_tokens"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if self.interleave and self.contexts is None:
            raise ValueError("interleave needs a stream; add --contexts")
        check_positive("boundary_share", self.boundary_share, below=10)
        check_positive("pretrain_share", self.pretrain_share)
        check_positive("test_share", self.test_share)
        check_positive("pretrain_share + test_share", self.pretrain_share + self.test_share, below=1)
