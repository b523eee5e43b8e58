"""A modeller's workflow on real parties, compared with outside libraries."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from harness.binary import Cofit
from harness.failure import Failure
from harness.integration import consortium


@dataclass(frozen=True)
class Case:
    """A module's `check`. It is imported only when run, as no other check needs its packages."""

    name: str
    module: str

    def check(self, cofit: Cofit, data: Path, work: Path) -> list[str]:
        """Run it on new parties, and return what was seen."""
        try:
            module = import_module(f"{__name__}.{self.module}")
        except ModuleNotFoundError as error:
            raise Failure(f"{error}: use a Python that has .ci/requirements.txt") from None
        with consortium.launch(cofit, work) as parties:
            seen: list[str] = module.check(parties, data)
        return seen


CASES = [
    Case("workflow: a scorecard on credit", "scorecard"),
    Case("workflow: figures against pandas and scikit-learn", "figures"),
    Case("workflow: training, batch and online scores", "scoring"),
    Case("workflow: exports", "exports"),
]
