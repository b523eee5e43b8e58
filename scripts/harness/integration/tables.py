"""CSV files as lists of rows."""

import csv
from collections.abc import Sequence
from pathlib import Path

Row = dict[str, str]


def parse(text: str) -> list[Row]:
    """The rows of CSV text with a header."""
    return list(csv.DictReader(text.splitlines()))


def read(path: Path) -> list[Row]:
    """The rows of a CSV file with a header."""
    return parse(path.read_text(encoding="utf-8"))


def write(path: Path, rows: Sequence[Row]) -> Path:
    """Write rows under the header of the first."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def ids(rows: Sequence[Row]) -> list[str]:
    """The id column."""
    return [row["id"] for row in rows]
