"""Settings for costs and for the site's metrics."""

from dataclasses import dataclass


@dataclass
class Cost:
    pass


@dataclass
class Metrics:
    pass
