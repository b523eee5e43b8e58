"""Expectations. Each returns what it saw, for the report, or raises a Failure."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from harness.failure import Failure


@dataclass(frozen=True)
class Bound:
    """The range that a figure must lie in."""

    at_least: float = -math.inf
    at_most: float = math.inf

    def check(self, name: str, value: float) -> str:
        """Hold a figure to the range. NaN is outside every range."""
        limits = (("at least", self.at_least), ("at most", self.at_most))
        wanted = " and ".join(f"{words} {limit}" for words, limit in limits if math.isfinite(limit))
        seen = f"{name} {value:.4g} ({wanted})"
        if not self.at_least <= value <= self.at_most:
            raise Failure(seen)
        return seen


def count(name: str, value: int, expected: int) -> str:
    """Hold a count to its exact value."""
    if value != expected:
        raise Failure(f"{value:,} {name}, where {expected:,} were expected")
    return f"{value:,} {name}"


def close(name: str, found: Iterable[float], expected: Iterable[float], within: float) -> str:
    """Hold figures to as many others, of which there must be some."""
    ours, theirs = list(found), list(expected)
    count(name, len(ours), len(theirs))
    gaps = [abs(a - b) for a, b in zip(ours, theirs, strict=True)]
    if not gaps or any(map(math.isnan, gaps)):
        raise Failure(f"{name}: there are no figures to compare, or some are NaN")
    return Bound(at_most=within).check(f"{name} off by", max(gaps))


def equal(name: str, found: object, expected: object) -> None:
    """Hold anything to its exact value."""
    if found != expected:
        raise Failure(f"{name}: {found!r}, where {expected!r} was expected")


def refused(name: str, attempt: Callable[[], object], words: str) -> str:
    """Hold a request to a refusal with these words in it."""
    try:
        attempt()
    except Failure as refusal:
        if words not in str(refusal):
            raise
        return f"{name} refused"
    raise Failure(f"{name} was not refused")


def same_ids(name: str, found: Sequence[str], expected: Sequence[str]) -> str:
    """Hold a list of ids to another, order included."""
    seen = count(name, len(found), len(expected))
    for row, (got, wanted) in enumerate(zip(found, expected, strict=True), start=1):
        if got != wanted:
            raise Failure(f"{name}: row {row} has id {got!r}, where {wanted!r} was expected")
    return seen
