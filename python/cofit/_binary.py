"""Finding the cofit binary."""

import os
import shutil
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from cofit._errors import CofitError


def find() -> str:
    """`COFIT_BINARY`, or else the binary that came with this package, or else the one on PATH."""
    if chosen := os.environ.get("COFIT_BINARY"):
        if found := shutil.which(chosen):
            return found
        raise CofitError(f"COFIT_BINARY is {chosen!r}, which is not a program")
    for place in (*_installed(), "cofit"):
        if found := shutil.which(str(place)):
            return found
    raise CofitError("cannot find the cofit binary; install the wheel, or set COFIT_BINARY")


def _installed() -> Iterator[Path]:
    packages = Path(__file__).parents[1]
    # `pip install --target` puts it here, and records a path that it then does not have.
    yield packages / "bin" / "cofit"
    for distribution in metadata.distributions(name="cofit"):
        for file in distribution.files or []:
            if file.name == "cofit":
                yield Path(file.locate())
