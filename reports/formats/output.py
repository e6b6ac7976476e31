"""What the output options of a command on runs ask for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Output:
    json: bool = False
    csv: bool = False
    explain: bool = False
    plot: str | None = None  # A file to write as well.
    html: str | None = None  # Likewise.

    @property
    def is_data(self) -> bool:
        return self.json or self.csv
