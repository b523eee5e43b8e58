"""FATE's logistic regression with an arbiter, as three processes under its own launcher.

scripts/bench runs this in FATE's environment, with the job as JSON in PEER_JOB. The guest prints a
line of JSON at each point where the meters are to be read.
"""

import json
import logging
import os
from typing import Any

import pandas as pd
from fate.arch.dataframe import PandasReader
from fate.arch.launchers.multiprocess_launcher import launch
from fate.ml.glm.hetero.coordinated_lr import arbiter, guest, host


def _mark(name: str) -> None:
    print(json.dumps({name: None}), flush=True)


class Epochs(logging.Handler):
    """FATE's log is what tells that an epoch begins."""

    def emit(self, record: logging.LogRecord) -> None:
        """Mark the start of an epoch."""
        if record.getMessage().startswith("self.optimizer set epoch"):
            _mark("epoch")


def _frame(context: Any, path: str) -> Any:
    """Both files hold the same ids, so sorting stands in for an intersection."""
    rows = pd.read_csv(path, dtype={"id": str}).sort_values("id", ignore_index=True)
    rows.insert(0, "row", rows.index.astype(str))
    label = "y" if "y" in rows else None
    reader = PandasReader(sample_id_name="row", match_id_name="id", label_name=label)
    return reader.to_frame(context, rows)


def party(context: Any) -> None:
    """Play one role."""
    job = json.loads(os.environ["PEER_JOB"])
    context.cipher.set_phe(context.device, {"kind": "paillier", "key_length": job["key_bits"]})
    sgd = {"method": "sgd", "penalty": "l2", "alpha": 1e-4, "optimizer_params": {"lr": 0.15}}
    settings = {
        "epochs": job["epochs"],
        "batch_size": None,
        "optimizer_param": sgd,
        "learning_rate_param": {"method": "constant", "scheduler_params": {"factor": 1.0}},
    }
    start = {"method": "zeros", "fill_val": 0.0, "fit_intercept": True, "random_state": None}
    training = context.sub_ctx("train")
    if context.is_on_arbiter:
        arbiter.CoordinatedLRModuleArbiter(early_stop="diff", tol=0.0, **settings).fit(training)
    elif context.is_on_host:
        data = _frame(context, job["host"])
        context.guest.put("ready", True)
        host.CoordinatedLRModuleHost(init_param=start, **settings).fit(training, data)
    else:
        data = _frame(context, job["guest"])
        context.hosts.get("ready")
        log = logging.getLogger(guest.__name__)
        log.setLevel(logging.INFO)
        log.addHandler(Epochs())
        _mark("start")
        guest.CoordinatedLRModuleGuest(init_param=start, **settings).fit(training, data)
        _mark("end")


if __name__ == "__main__":
    launch(party)
