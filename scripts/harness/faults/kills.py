"""Kills parties at random moments, starts them again, and compares the results."""

import random
import time
from collections import Counter
from pathlib import Path

from harness.binary import Cofit
from harness.faults.cluster import JOBS, launch
from harness.parties import ARBITER, GUEST, HOST

SEED = 1
MOST_IN_ONE_JOB = 5


def check(kills: int, cofit: Cofit, work: Path) -> list[str]:
    """Share the kills evenly among the kinds of job. A kill counts if its job had not ended."""
    draw, victims, jobs = random.Random(SEED), Counter[str](), 0
    with launch(cofit, work) as cluster:
        for place, name in enumerate(JOBS):
            expected, seconds = cluster.undisturbed(name)
            parties = [GUEST, HOST] + ([ARBITER] if JOBS[name]["arbiter"] else [])
            left = len(range(place, kills, len(JOBS)))
            while left:
                job, story = cluster.submit(name), []
                for _ in range(min(left, MOST_IN_ONE_JOB)):
                    time.sleep(pause := draw.uniform(0, seconds))
                    if cluster.job(job)["status"] not in ("waiting", "running"):
                        break
                    # A party that has never been killed comes first.
                    victim = draw.choice([it for it in parties if not victims[it]] or parties)
                    cluster.members[victim].kill()
                    time.sleep(draw.uniform(0, 0.2))
                    cluster.members[victim].start()
                    story.append(f"{victim} after {pause:.2f} s")
                    victims[victim] += 1
                cluster.expect(job, expected, f"{name}, with kills of {', '.join(story)}")
                left, jobs = left - len(story), jobs + bool(story)
        counts = ", ".join(f"{count} of {name}" for name, count in sorted(victims.items()))
        return [f"the same results in {jobs} jobs", counts, cluster.check_audit()]
