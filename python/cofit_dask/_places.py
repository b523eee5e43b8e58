"""Which worker each of the party's places prefers, so that blocks that meet are made together."""

from collections import Counter
from collections.abc import Mapping


class Places:
    """There is one place for each thread that the cluster had at first."""

    def __init__(self, threads: Mapping[str, int]) -> None:
        self._workers: list[str | None] = [None] * sum(threads.values())
        self.update(threads)

    def __len__(self) -> int:
        return len(self._workers)

    def update(self, threads: Mapping[str, int]) -> None:
        """Only the places of lost workers move."""
        load = Counter(self._workers)
        for place, worker in enumerate(self._workers):
            if threads and worker not in threads:
                chosen = min(sorted(threads), key=lambda other: load[other] / threads[other])
                self._workers[place] = chosen
                load[chosen] += 1

    def worker(self, place: int) -> str | None:
        return self._workers[place % len(self._workers)]
