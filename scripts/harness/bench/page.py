"""Puts reports into docs/performance.md, each between the markers of its part."""

import re
from collections.abc import Iterable

from harness.bench.part import Report
from harness.binary import ROOT
from harness.failure import Failure

PAGE, CHART = ROOT / "docs/performance.md", ROOT / "docs/performance.svg"
END = "<!-- end -->"


def check(names: Iterable[str]) -> None:
    """Fail unless the page has a place for each part."""
    for name in names:
        _around(name)


def write(name: str, report: Report) -> None:
    """Replace a part's report, and the chart if it has one."""
    before, after = _around(name)
    PAGE.write_text(f"{before}\n{report.text}\n\n{after}", encoding="utf-8")
    if report.chart:
        CHART.write_text(report.chart, encoding="utf-8")


def _around(name: str) -> tuple[str, str]:
    """The page before and after a part's report. A lost end must not cost the next part's text."""
    text, start = PAGE.read_text(encoding="utf-8"), f"<!-- bench: {name} -->"
    place = re.search(rf"^{re.escape(start)}\n((?:(?!<!-- bench:).*\n)*?){END}$", text, re.M)
    if not place or text.count(start) > 1:
        raise Failure(f"{PAGE} needs one line `{start}`, and `{END}` before the next part")
    return text[: place.start(1)], text[place.end(1) :]
