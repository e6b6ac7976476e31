"""Where the pages get their data."""

import os
from abc import ABC, abstractmethod
from functools import cached_property

from flask import abort, g

from gpueff.base.errors import GpueffError
from gpueff.base.people import user_name
from gpueff.settings.load import Settings, load_settings
from gpueff.spool.reach import require_answer


class Source(ABC):
    """What one reader may see."""

    banner = ""  # A line above every page.

    @property
    @abstractmethod
    def settings(self) -> Settings: ...

    @property
    @abstractmethod
    def user(self) -> str:
        """The reader's name."""

    def for_request(self) -> "Source":
        """The source that answers one request."""
        return self

    # Every page asks these two for its navigation, so they must be quick.
    def may_see_groups(self) -> bool:
        return False

    def may_see_site(self) -> bool:
        return False


class ClusterSource(Source):
    """Asks what the commands ask, as the process's own user."""

    def __init__(self, config: str | None = None) -> None:
        self._config = config

    def for_request(self) -> "ClusterSource":
        """A new one, so that what it caches lasts for one request."""
        source = ClusterSource(self._config)
        settings = source.settings
        try:
            require_answer(settings)
        except GpueffError:
            abort(503, f"The shared directory {settings.paths.shared_dir} does not answer.")
        return source

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self._config)

    @property
    def user(self) -> str:
        return user_name(os.getuid())


def current_source() -> Source:
    source: Source = g.source
    return source
