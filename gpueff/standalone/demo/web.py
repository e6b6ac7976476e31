"""The demo's jobs, for the pages in a browser."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpueff.reports.web.source import Source
from gpueff.settings.load import Settings
from gpueff.standalone.demo.flow import Demo, run_demo
from gpueff.standalone.demo.jobs import scripts
from gpueff.standalone.demo.tour import SIMULATED


class DemoSource(Source):
    """The reader is the user of the demo's first job. All requests share it, in any thread."""

    banner = SIMULATED

    def __init__(self, demo: Demo) -> None:
        self._demo = demo
        self._groups = demo.judged(scripts())

    @property
    def settings(self) -> Settings:
        return self._demo.settings

    @property
    def user(self) -> str:
        return self._groups[0].runs[0].job.user or ""


@contextmanager
def demo_source() -> Iterator[DemoSource]:
    with run_demo(scripts()) as demo:
        yield DemoSource(demo)
