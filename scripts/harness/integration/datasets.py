"""Where each data set's files are in the data folder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.integration import tables


@dataclass(frozen=True)
class Files:
    """The guest's training and test rows. Each host has one file for both, or is a site."""

    train: Path
    test: Path
    hosts: list[Path]
    label: str = "y"
    horizontal: bool = False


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


def adult_sites(data: Path, _: Path) -> Files:
    """UCI Adult at three sites, split by age."""
    first, *others = (data / f"adult/site_{age}.csv" for age in ("young", "middle", "older"))
    return Files(first, data / "adult/site_test.csv", others, "income", horizontal=True)


def credit_sites(data: Path, work: Path) -> Files:
    """The credit data with its columns joined, and its training rows cut into three sites."""
    files = credit(data, work)
    hosted = {row["id"]: row for row in tables.read(files.hosts[0])}
    train, test = (
        [row | hosted[row["id"]] for row in tables.read(file) if row["id"] in hosted]
        for file in (files.train, files.test)
    )
    first, *others = (tables.write(work / f"site{site}.csv", train[site::3]) for site in range(3))
    return Files(first, tables.write(work / "test.csv", test), others, horizontal=True)


def fate(name: str, label: str = "y") -> Dataset:
    """One of FATE's example pairs."""
    return lambda data, work: held_out(*fate_pair(data, name), work, label)


def fate_pair(data: Path, name: str) -> tuple[Path, Path]:
    """The guest's and the host's file of one of FATE's examples."""
    return data / f"fate/{name}_hetero_guest.csv", data / f"fate/{name}_hetero_host.csv"


def held_out(guest: Path, host: Path, work: Path, label: str = "y") -> Files:
    """A pair of files, in which the ids that are divisible by 4 are the test rows."""
    rows = tables.read(guest)
    return Files(
        tables.write(work / "train.csv", [row for row in rows if int(row["id"]) % 4 != 0]),
        tables.write(work / "test.csv", [row for row in rows if int(row["id"]) % 4 == 0]),
        [host],
        label,
    )
