"""What SecretFlow's drivers share.

scripts/bench runs each twice in SecretFlow's own environment, with a role and a job as JSON.
The guest prints a line of JSON at each point where the meters are to be read.
"""

import json
import os
import signal
import sys
from collections.abc import Callable
from typing import Any


def mark(name: str, value: object = None) -> None:
    """Print one mark, on a line of its own whatever the libraries have printed."""
    print(f"\n{json.dumps({name: value})}", flush=True)


def run(play: Callable[[str, dict[str, Any]], None]) -> None:
    """Play one role. Then wait to be killed, since a process's meters end with it."""
    role, job = sys.argv[1], json.loads(sys.argv[2])
    if role != "guest":
        # Nobody reads the host's output, so a pipe would fill.
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    play(role, job)
    while True:
        signal.pause()
