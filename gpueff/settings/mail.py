"""Settings for mail, and for jobs that sit idle. etc/gpueff.toml explains each."""

from dataclasses import dataclass, field
from typing import Literal

from gpueff.base.validation import ShapeError


@dataclass
class Notify:
    min_wasted_gpu_hours: float = 5.0
    min_days_between: float = 7.0
    lookback_days: float = 14.0
    max_mails_per_pass: int = 50
    jobs_shown: int = 3
    trial: bool = False
    max_snooze_days: float = 90.0
    copy_coordinators_after: int = 0
    monthly_report: bool = False
    exempt_users: list[str] = field(default_factory=list)
    exempt_accounts: list[str] = field(default_factory=list)
    exempt_partitions: list[str] = field(default_factory=list)
    exempt_qos: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.jobs_shown < 1:
            raise ShapeError("needs a jobs_shown of at least 1")

    def exemptions(self) -> dict[str, list[str]]:
        """The exempt names by the job's field, in lower case as Slurm's accounting has them."""
        lists = {
            "user": self.exempt_users,
            "account": self.exempt_accounts,
            "partition": self.exempt_partitions,
            "qos": self.exempt_qos,
        }
        return {key: [name.strip().lower() for name in names] for key, names in lists.items()}


@dataclass
class Mail:
    sender: str = ""
    reply_to: str = ""
    admins: list[str] = field(default_factory=list)
    copy_admins: bool = False
    domain: str = ""
    address_file: str = ""
    address_command: list[str] = field(default_factory=list)
    sendmail: str = "sendmail"
    smtp_host: str = ""
    smtp_port: int = 25
    smtp_tls: Literal["auto", "starttls", "tls"] = "auto"
    smtp_ca_file: str = ""
    smtp_user: str = ""
    smtp_password_file: str = ""
    timeout_s: float = 30.0
    templates_dir: str = ""
    record_wait_s: float = 30.0

    def __post_init__(self) -> None:
        if not 0 < self.smtp_port < 1 << 16:
            raise ShapeError("needs an smtp_port between 1 and 65535")
        if not 0 < self.timeout_s <= 3600:
            raise ShapeError("needs a timeout_s above 0 and at most 3600")


@dataclass
class Idle:
    warn_after_s: float = 7200.0
    cancel: Literal["off", "dry-run", "on"] = "off"
    cancel_after_s: float = 7200.0
    max_cancels_per_pass: int = 5
    max_reading_age_s: float = 60.0
