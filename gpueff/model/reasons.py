"""The reasons for a missing figure that code tests for. Records store them, so they never change."""

MISSED_WORK = "the driver reported no work, but power or SM activity showed some"
STRAY_WORK = "the GPU was reported busy with work that was not the job's"
# By vendor. These are no fault of the node, and nobody can mend them.
UNSUPPORTED = {name: f"{name} GPUs are not measured" for name in ("AMD", "Intel", "AWS Neuron")}


def is_unsupported(reason: str | None) -> bool:
    return reason in UNSUPPORTED.values()
