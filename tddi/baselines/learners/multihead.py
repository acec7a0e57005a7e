"""A head for each task on one shared body, as in Li and Hoiem (2016), whose baseline it is."""

from dataclasses import dataclass
from typing import ClassVar

from tddi.baselines.learners.finetuning import FineTuning
from tddi.baselines.learners.method import Setup


@dataclass(eq=False)
class MultiHead(FineTuning):
    """Each stage trains the body and its own head."""

    needs_task: ClassVar[bool] = True

    @staticmethod
    def obstacle(setup: Setup) -> str | None:
        return "where the task is given, fine-tuning has a head for each already" if setup.task_given else None
