"""Run a job on one device or on several."""

from tddi.training.job import Job, Runtime
from tddi.training.loop import Seat, descend


def run(job: Job, runtime: Runtime) -> int:
    """Train, leave the networks frozen on the device at their best values, and return the number of steps taken."""
    for parameter in job.parameters:
        parameter.requires_grad_(True)
    try:
        if runtime.devices == 1:
            return descend(job, runtime, Seat(job.objective.to(runtime.device)))
        from tddi.training.together import descend_together  # Lightning takes seconds to import

        return descend_together(job, runtime)
    finally:
        job.objective.requires_grad_(False).eval().to(runtime.device)
