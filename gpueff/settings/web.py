"""Where the pages are served. etc/gpueff.toml explains it."""

import re
from dataclasses import dataclass

from gpueff.base.validation import ShapeError

_URL = r"(?ai)https?://[\w.:\[\]-]+(/[\w.~%+/-]*)?"


@dataclass
class Web:
    url: str = ""

    def __post_init__(self) -> None:
        self.url = self.url.strip().rstrip("/")
        if self.url and not re.fullmatch(_URL, self.url):
            raise ShapeError(
                "needs a url like https://ondemand.example.edu/pun/sys/gpueff: "
                "begin with https:// or http://, and leave out spaces, ? and #"
            )
