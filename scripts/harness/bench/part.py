"""What every benchmark is given, and how it prints."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.binary import Cofit


@dataclass(frozen=True)
class Setup:
    """The programs to measure, and the data to measure them on."""

    cofit: Cofit
    secretflow: Path | None  # The interpreter of its environment.
    fate: Path | None  # Likewise.
    data: Path
    trees: int


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table whose columns, after the first, are figures."""
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
