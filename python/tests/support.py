"""What several files of tests need."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
USAGE = {"telco": "usage"}
QUICK_TREES = {"num_trees": 2, "max_depth": 2, "guest_only_trees": 0, "cipher": "elgamal"}


def run_cofit(*arguments):
    command = [os.environ["COFIT_BINARY"], *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def make_home(home, **settings):
    run_cofit("init", "--home", home, "--name=solo", "--listen=127.0.0.1:0", "--api=127.0.0.1:0")
    lines = (home / "party.toml").read_text().splitlines()
    lines = [line for line in lines if line.partition(" ")[0] not in settings]
    lines += [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    (home / "party.toml").write_text("\n".join(lines))
    return home


@contextmanager
def serving(home):
    """Gives the operator port's URL. The server is killed at the end, as in a crash."""
    command = [os.environ["COFIT_BINARY"], "serve", "--home", home, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield json.loads(server.stdout.readline())["api_url"]
        finally:
            server.kill()


def python(code, **variables):
    """Starts another Python, which can import this package."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python"), **variables}
    command = [sys.executable, "-W", "error", "-c", code]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
