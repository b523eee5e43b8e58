"""Parties on and off a cluster, and what the tests ask of them."""

import json
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

import cofit
from harness import parties
from harness.binary import Cofit

BINARY = Path(os.environ["COFIT_BINARY"]).resolve()
# It only turns a hang into a failure.
DEADLINE_SECONDS = 120


class Sites:
    def __init__(self, life, folder):
        self.life, self.folder, self.servers, self.clients = life, folder, {}, {}

    def __getitem__(self, name):
        return self.clients[name]

    def start(self, name, storage=None, **dask):
        home, port = self.folder / name, "127.0.0.1:0"
        Cofit(BINARY).run("init", "--home", home, "--name", name, "--listen", port, "--api", port)
        lines = [f'shared_storage = "{storage}"'] * bool(storage) + ["[dask]"] * bool(dask)
        lines += [f"{key} = {json.dumps(value)}" for key, value in dask.items()]
        with (home / "party.toml").open("a") as settings:
            settings.write("\n".join(lines) + "\n")
        server = self.life.enter_context(parties.started(Cofit(BINARY), home))
        for other in self.servers.values():
            parties.introduce(server, other)
        self.servers[name], self.clients[name] = server, cofit.Client(home)
        return self.clients[name]

    def submit(self, guest, host, tables, steps, arbiter=None):
        self[host].grant(tables[1], guest, min_leaf_rows=1)
        data = {guest: tables[0], host: tables[1]}
        job = {"guest": guest, "hosts": [host], "arbiter": arbiter, "data": data, "seed": 7}
        return self[guest].submit({**job, "steps": steps})

    def results(self, job, guest, host):
        """Both parts of the model and the last output, as text without the names of the run."""
        found = []
        for name in (guest, host):
            record = self.servers[name].wait(job.id)
            assert record["status"] == "succeeded", record["reason"]
            if record["model"]:
                found.append(self.servers[name].call("GET", f"/models/{job.id}/export")["steps"])
        found.append(job.output().to_csv(float_format=float.hex))
        return json.dumps(found).replace("bank0", "bank").replace("telco0", "telco")


def people(rows):
    random = np.random.default_rng(1)
    frame = pd.DataFrame(random.normal(size=(rows, 4)), columns=["a", "b", "c", "d"])
    frame["town"] = random.choice(["Ulm", "Bonn", "Jena"], rows)
    frame["y"] = (frame["a"] + frame["c"] + random.normal(size=rows) > 0).astype(int)
    frame.loc[::17, "b"] = np.nan
    return frame.set_axis(pd.Index([f"u{n}" for n in random.permutation(rows)], name="id"))


def eventually(holds):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (found := holds()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def tasks_of_cofit(watcher):
    def keys(dask_scheduler):
        return [str(key) for key in dask_scheduler.tasks if "cofit." in str(key)]

    return watcher.run_on_scheduler(keys)


def expect_released(watcher):
    """The scheduler knows no task, and no worker keeps a bundle for the binary to hold."""

    def bundles():
        import gc

        gc.collect()
        return sum(type(thing).__name__ == "Bundle" for thing in gc.get_objects())

    eventually(lambda: not tasks_of_cofit(watcher))
    eventually(lambda: not any(watcher.run(bundles).values()))
