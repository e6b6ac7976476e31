"""The demo's screens, with a few words between them."""

import time

from gpueff.base.layout import WIDTH, blocks, paragraph
from gpueff.base.units import counted
from gpueff.model.comment import text_comment
from gpueff.model.history import History
from gpueff.query.judged import Group, Judged
from gpueff.reports.job.listing import job_table
from gpueff.reports.job.report import group_report
from gpueff.reports.job.submission_note import note_lines
from gpueff.reports.site.outcome_sections import outcome_sentences
from gpueff.reports.site.outcomes import outcomes_of
from gpueff.standalone.demo.flow import Demo
from gpueff.standalone.demo.jobs import next_run, simulate
from gpueff.standalone.fix.advice import Advice
from gpueff.standalone.fix.flow import advised_diff

SIMULATED = "These GPUs, jobs and users are simulated; recorder, store and advice are real."
_NAME = "train.sh"
_SCRIPT = """\
#!/bin/bash
#SBATCH --job-name=train
#SBATCH -p gpu --gpus=a100:1
#SBATCH --cpus-per-task=4 --mem=32G
#SBATCH --time=08:00:00
srun python train.py
"""


def tour(demo: Demo, groups: list[Group]) -> str:
    """The story of the first job's script. It stores that script's next run."""
    (first,) = groups[0].members
    job = first.run.job
    mail = demo.mail_to(job.user) or ""
    others = ", ".join(group.runs[0].job.job_id for group in groups[1:])
    return blocks(
        paragraph(SIMULATED),
        _title(f"After a job, {job.user} types: gpueff {job.job_id}"),
        [group_report(groups[0], demo.settings)],
        _title(f"Slurm keeps the figures too: sacct -j {job.job_id} -o AdminComment"),
        paragraph(text_comment(first.run)),
        _title("Recent jobs, of other kinds too: gpueff --allusers"),
        job_table(groups, job.user or ""),
        _title(f"The mail that {job.user} would get"),
        mail.splitlines(),
        *(_change_of_script(demo, first, first.history) if first.history else ()),
        _title("All of that was simulated. There is more to try"),
        [
            f"gpueff demo JOBID           another job in full: {others}",
            "gpueff demo --html a.html   the reports with charts, as a web page",
            "gpueff demo --site-report   what an admin sees",
            "gpueff watch --demo         a running job, live",
        ],
    )


def _change_of_script(demo: Demo, last: Judged, history: History) -> list[list[str]]:
    note = note_lines(history, last.verdict, demo.settings, _NAME)
    advice = Advice(last.verdict, last.run, demo.inventory)
    diff = advised_diff(_NAME, _SCRIPT, advice, demo.settings)

    script, now = next_run(history.advice[-1].after.time_limit_s or 0), int(time.time())
    demo.store([simulate(script, now)])
    (after,) = demo.judged([script])
    outcomes = outcomes_of([after.members[0].history or history], 0, now + 1)
    return [
        _title(f"After {counted(len(history.runs), 'such run')}, sbatch says so: sbatch {_NAME}"),
        [line for text in note for line in paragraph(text)],
        _title(f"One command changes the script: gpueff fix --write {_NAME}"),
        diff.splitlines(),
        _title(f"The next run says whether it helped: gpueff {script.job_id}"),
        [group_report(after, demo.settings)],
        _title("The site report counts that: gpueff report"),
        paragraph(" ".join(outcome_sentences(outcomes))),
    ]


def _title(text: str) -> list[str]:
    return [f"== {text} ".ljust(WIDTH, "=")]
