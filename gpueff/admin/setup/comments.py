"""What setup and doctor tell the admin about comments on a site whose jobs may be private."""

import os
from dataclasses import dataclass

from gpueff.collector.privacy import comments_allowed, find_out_privacy, jobs_are_private
from gpueff.settings.load import Settings
from gpueff.slurm.accounting import private_jobs_setting
from gpueff.slurm.command import SlurmError

_LEAK = "any user can read every comment with `sacctmgr list transactions`"


@dataclass
class CommentPrivacy:
    private: bool | None  # Whether Slurm keeps jobs private; None for unknown.
    allowed: bool | None  # Whether comments are written; None while they wait.
    text: str = ""  # Empty where there is nothing to tell.
    cure: str = ""
    lines: tuple[str, ...] = ()


def current_privacy(settings: Settings) -> bool | None:
    """Whether jobs are private, or None for unknown. Root asks afresh, others cannot."""
    private = private_jobs_setting(settings.slurm)
    if private is None and os.geteuid() == 0:
        private = find_out_privacy(settings.slurm)
    return jobs_are_private(settings) if private is None else private


def comment_privacy(settings: Settings) -> CommentPrivacy | None:
    """Whether comments are written and what to say of it, or None if Slurm does not answer."""
    try:
        private = current_privacy(settings)
    except SlurmError:
        return None
    allowed = comments_allowed(settings, lambda _: private)
    privacy = CommentPrivacy(private, allowed)
    rule = "Slurm has PrivateData=jobs" if private else '[service] access is "closed"'
    if allowed is None:
        privacy.text = (
            "This Slurm does not tell whether slurmdbd.conf has PrivateData=jobs, so stored runs "
            f"stay closed and comments wait: {_LEAK}."
        )
        privacy.cure = (
            "Setup finds out if you run it as root once Slurm has run a job. Or put the first line "
            "in [service] if users may see each other's jobs, and else the second:"
        )
        privacy.lines = ('access = "open"', 'access = "closed"')
    elif allowed and (private or settings.service.access == "closed"):
        privacy.text = f"{rule}, but [comment] format asks for comments, and {_LEAK}."
        privacy.cure, privacy.lines = "If that is not meant, put this there:", ('format = "auto"',)
    elif not allowed and settings.comment.format == "auto":
        privacy.text = f"{rule}, so no comments are written: {_LEAK}."
        privacy.cure = "To have them anyway, put this in [comment]:"
        privacy.lines = ('format = "text"',)
    return privacy
