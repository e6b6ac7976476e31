"""Where a run's figures came from. The values are public: they are `source` in the JSON."""

from enum import Enum


class Source(str, Enum):
    RECORDS = "records"  # The recorders of a job's nodes.
    ONE_NODE = "one-node"  # This node's recorder, of a job that has other nodes too.
    COMMENT = "comment"  # gpueff's line in sacct's comment.
    JS1 = "js1"  # A comment in Jobstats' format.
    TOTALS = "totals"  # What the database keeps once it has dropped the timelines.
    SLURM = "slurm"  # Nobody recorded the job: there is only what sacct says.
    RUN_AS_JOB = "run-as-job"  # `gpueff run`, where the command had all of its job's GPUs.
    RUN = "run"  # Any other `gpueff run`.
    LOG = "log"  # `gpueff log`.
    WATCH = "watch"  # `gpueff watch` on this host's GPUs.

    @property
    def is_comment(self) -> bool:
        """Whether there are only totals, without the readings behind them."""
        return self in (Source.COMMENT, Source.JS1, Source.TOTALS)

    @property
    def is_partial(self) -> bool:
        """Whether some facts, or some nodes, are out of sight."""
        return self.is_comment or self is Source.ONE_NODE

    @property
    def is_slurm_job(self) -> bool:
        """Whether the run has a job id."""
        return self not in (Source.RUN, Source.LOG, Source.WATCH)

    @property
    def is_standalone(self) -> bool:
        """Whether the user measured it, with no need of the site's hooks."""
        return self is Source.RUN_AS_JOB or not self.is_slurm_job
