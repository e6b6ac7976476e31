"""Settings for mail, and for jobs that sit idle."""

from dataclasses import dataclass


@dataclass
class Notify:
    min_wasted_gpu_hours: float = 1.0


@dataclass
class Mail:
    smtp_host: str = ""
    smtp_port: int = 25
    sender: str = ""
    domain: str = ""


@dataclass
class Idle:
    pass
