"""Where each data set's files are in the data folder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.integration import tables


@dataclass(frozen=True)
class Files:
    """The guest's training and test rows. Each host has one file for both."""

    train: Path
    test: Path
    hosts: list[Path]
    label: str = "y"


# Takes the data folder, and a folder to write to.
Dataset = Callable[[Path, Path], Files]


def credit(data: Path, _: Path) -> Files:
    """UCI Default of Credit Card Clients. Each side has ids that the other lacks."""
    folder = data / "credit"
    return Files(folder / "guest_train.csv", folder / "guest_test.csv", [folder / "host.csv"])


def adult(data: Path, _: Path) -> Files:
    """UCI Adult, with two hosts, text categories and missing values."""
    folder = data / "adult"
    hosts = [folder / "host_work.csv", folder / "host_home.csv"]
    return Files(folder / "guest_train.csv", folder / "guest_test.csv", hosts, label="income")


def fate(name: str) -> Dataset:
    """One of FATE's example pairs. Ids that are divisible by 4 are the test rows."""

    def split(data: Path, work: Path) -> Files:
        rows = tables.read(data / f"fate/{name}_hetero_guest.csv")
        return Files(
            tables.write(work / "train.csv", [row for row in rows if int(row["id"]) % 4 != 0]),
            tables.write(work / "test.csv", [row for row in rows if int(row["id"]) % 4 == 0]),
            [data / f"fate/{name}_hetero_host.csv"],
        )

    return split
