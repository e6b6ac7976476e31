"""One run or array under judgement, and the verdict as it grows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from gpueff.advice.alternatives import Alternatives
from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.advice.outcome import is_from_form, is_session
from gpueff.advice.pasting import replacing
from gpueff.advice.totals import Totals
from gpueff.inventory.model import Inventory
from gpueff.settings.advice import Note
from gpueff.settings.load import Settings


class Case:
    def __init__(self, totals: Totals, inventory: Inventory, settings: Settings) -> None:
        self.totals, self.inventory, self.settings = totals, inventory, settings
        self.job = job = totals.job
        self.advice, sessions = settings.advice, settings.advice.interactive
        self.from_form = is_from_form(job, self.advice)
        interactive = is_session(job, self.advice)
        self.verdict = Verdict(interactive=interactive and not inventory.without_slurm)
        if self.verdict.interactive:
            own = {key: value for key, value in vars(sessions).items() if hasattr(self.advice, key)}
            self.advice = replace(self.advice, **{k: v for k, v in own.items() if v is not None})
        self.excused_gpu_hours = 0.0
        self.unread_s = 0.0  # How long the job went on after its last reading.
        self.kept_gpus = totals.held  # How many it has once it follows the findings so far.
        self._pasting: dict[str, str] = {}  # By code: the sentence on its options.

    @cached_property
    def alternatives(self) -> Alternatives:
        return Alternatives(self.totals, self.inventory, self.settings)

    @property
    def noun(self) -> str:
        if self.totals.tasks > 1:
            return "array"
        if self.inventory.without_slurm:
            return "run"
        return "session" if self.verdict.interactive else "job"

    @property
    def no_advice(self) -> str | None:
        """The sentence that takes the place of any advice on what to request, if one must."""
        if not self.totals.cut_short:
            return None
        subject = "A task" if self.totals.tasks > 1 else f"The {self.noun}"
        return (
            f"{subject} {self.totals.cut_short}, so this may not show what it needs. "
            "Look again once it runs to its end."
        )

    @property
    def holds_whole_nodes(self) -> bool:
        """The partition leaves the user no choice."""
        if self.alternatives.own:
            return self.alternatives.own.is_whole_node(self.settings)
        return self.job.partition in self.settings.recorder.whole_node_partitions

    @property
    def is_exclusive(self) -> bool:
        """Whether the job was given all of a node's GPUs, beyond those that it asked for."""
        job, totals, own = self.job, self.totals, self.alternatives.own
        cpus_per_gpu = (own and own.partition.default_cpus_per_gpu) or 0
        unasked_cpus = totals.cpus > max(2 * totals.cpus_asked, totals.held * cpus_per_gpu)
        all_cpus = own and totals.cpus >= own.offer.node_cpus
        if job.gpus_requested is not None:
            # --gpus-per-socket can bring more GPUs too, but leaves the node's other CPUs.
            left_cpus = own and job.cpus_requested and not (all_cpus or unasked_cpus)
            return job.gpus_requested < (job.gpu_count or 0) and not left_cpus
        # The request is unknown in the job itself, and where accounting tracks no plain gres/gpu.
        # Each sign alone has another cause: typed TRES, --cpus-per-gpu, a large request.
        signs = (
            job.eligible and job.gpu_count,  # Accounting lists GPUs, but no request for them.
            unasked_cpus,
            own and totals.held >= own.offer.node_gpus and all_cpus,
        )
        return totals.held > 1 and sum(map(bool, signs)) > 1

    def compare(self, code: str, what: str, figure: str, limit: str) -> None:
        self.verdict.thresholds.append(Threshold(code, what, figure, limit))

    def find(
        self,
        code: str,
        evidence: str,
        *sentences: str | None,
        options: list[str] | None = None,
        replaced: Sequence[str] = (),
        briefly: str | None = None,
    ) -> Finding:
        """The new finding. `briefly` takes the place of evidence that a report has already given.

        `replaced` are old options to remove, beyond those that `options` always rule out.
        """
        self._pasting[code] = "" if self.from_form else replacing(options or [], replaced)
        sentences = (*sentences, self._pasting[code])
        note = self.advice.notes.get(code) or Note()
        own_words = " ".join(note.text.split())
        rest = " ".join(filter(None, (*sentences, own_words, note.link and f"See {note.link}")))
        finding = Finding(code, f"{evidence} {rest}".strip(), options or [])
        if briefly is not None:
            finding.brief = f"{briefly} {rest}".strip()
        self.verdict.findings.append(finding)
        return finding

    def withdraw_options(self) -> None:
        """Takes the options out of the findings so far, so that there is one set to paste."""
        for finding in self.verdict.findings:
            finding.sbatch = []
            if sentence := self._pasting[finding.code]:
                finding.text = finding.text.replace(f" {sentence}", "")
