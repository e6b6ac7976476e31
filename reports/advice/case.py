"""One run or array under judgement, and the verdict as it grows."""

from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property

from reports.advice.findings import Finding, Threshold, Verdict
from reports.advice.moves import Mover
from reports.advice.totals import Totals
from reports.inventory.model import Inventory
from slurm_hooks.config.advising import Note
from slurm_hooks.config.settings import Settings


class Case:
    def __init__(self, totals: Totals, inventory: Inventory, settings: Settings) -> None:
        self.totals, self.inventory, self.settings = totals, inventory, settings
        self.job = job = totals.job
        self.advice, sessions = settings.advice, settings.advice.interactive
        name = (job.name or "").lower()
        self.from_form = any(fnmatchcase(name, each.lower()) for each in sessions.job_names)
        interactive = job.batch is False or self.from_form or job.partition in sessions.partitions
        self.verdict = Verdict(interactive=interactive and not inventory.without_slurm)
        if self.verdict.interactive:
            own = {key: value for key, value in vars(sessions).items() if hasattr(self.advice, key)}
            self.advice = replace(self.advice, **{k: v for k, v in own.items() if v is not None})
        self.excused_gpu_hours = 0.0

    @cached_property
    def mover(self) -> Mover:
        return Mover(self.totals, self.inventory, self.settings)

    @property
    def noun(self) -> str:
        if self.totals.tasks > 1:
            return "array"
        if self.inventory.without_slurm:
            return "run"
        return "session" if self.verdict.interactive else "job"

    @property
    def holds_whole_nodes(self) -> bool:
        """The partition leaves the user no choice."""
        if self.mover.own:
            return self.mover.own.is_whole_node(self.settings)
        return self.job.partition in self.settings.recorder.whole_node_partitions

    @property
    def is_exclusive(self) -> bool:
        job = self.job
        if job.gpus_requested is None:  # Accounting, which gives `eligible`, lists no request.
            return bool(job.eligible and job.gpu_count)
        return job.gpus_requested < (job.gpu_count or 0)

    def compare(self, code: str, what: str, figure: str, limit: str) -> None:
        self.verdict.thresholds.append(Threshold(code, what, figure, limit))

    def find(self, code: str, *sentences: str | None, options: list[str] | None = None) -> Finding:
        note = self.advice.notes.get(code) or Note()
        own_words = " ".join(note.text.split())
        text = " ".join(filter(None, (*sentences, own_words, note.link and f"See {note.link}")))
        finding = Finding(code, text, options or [])
        self.verdict.findings.append(finding)
        return finding
