"""What Passenger loads. The pages are gpueff's own, so a copy of this app follows each upgrade."""

from gpueff.reports.web.passenger import application

__all__ = ["application"]
