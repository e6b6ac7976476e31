"""Settings for advice and for what gpueff knows of the site's GPUs."""

from dataclasses import dataclass


@dataclass
class Advice:
    min_elapsed_s: float = 600.0


@dataclass
class Site:
    pass
