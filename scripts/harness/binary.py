"""Building the cofit binary, and running its commands."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.failure import Failure
from harness.process import DEADLINE_SECONDS

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Cofit:
    """A cofit binary."""

    path: Path

    def run(self, *arguments: str | Path) -> Any:
        """Run one command to its end, and return what it prints with --json."""
        command = [str(self.path), *map(str, arguments), "--json"]
        shown = " ".join(command)
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_SECONDS)
        except subprocess.TimeoutExpired:
            raise Failure(f"`{shown}` did not end within {DEADLINE_SECONDS} s") from None
        if done.returncode != 0:
            raise Failure(f"`{shown}` ended with status {done.returncode}:\n{done.stderr}")
        return json.loads(done.stdout)


def build() -> Cofit:
    """Build the release binary, wherever cargo is set to put it."""
    command = ["cargo", "build", "--release", "--locked", "--package", "cofit"]
    command.append("--message-format=json-render-diagnostics")
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise Failure("the release build failed")
    messages = map(json.loads, done.stdout.splitlines())
    (path,) = (message["executable"] for message in messages if message.get("executable"))
    return Cofit(Path(path))
