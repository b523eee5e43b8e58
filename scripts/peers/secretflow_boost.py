"""One party of SecretFlow's SecureBoost, in production mode and without Ray."""

import logging
from typing import Any

import driver
import pandas as pd
import secretflow as sf
import spu
from secretflow.data import FedNdarray, PartitionWay
from secretflow.ml.boost.sgb_v import Sgb
from sklearn.metrics import roc_auc_score

SCHEMAS = {"Paillier": "zpaillier", "Okamoto-Uchiyama": "ou"}


class Trees(logging.Handler):
    """SecretFlow's log is what tells that a tree is finished."""

    def emit(self, record: logging.LogRecord) -> None:
        """Mark the end of a tree."""
        if record.getMessage().startswith("epoch "):
            driver.mark("tree")


def _aligned(path: str) -> Any:
    """Both files hold the same ids, so sorting stands in for an intersection."""
    return pd.read_csv(path).sort_values("id")


def _features(path: str) -> Any:
    return _aligned(path).drop(columns=["id", "y"], errors="ignore").to_numpy()


def _labels(path: str) -> Any:
    return _aligned(path)["y"].to_numpy()


def _connect(role: str, job: dict[str, Any]) -> None:
    parties = {name: {"address": address} for name, address in job["addresses"].items()}
    sf.init(
        ray_mode=False,
        cluster_config={"parties": parties, "self_party": role},
        # The default, gRPC, listens on every interface whatever address it is given.
        cross_silo_comm_backend="brpc_link",
        cross_silo_comm_options={
            "connect_retry_times": 600,
            "connect_retry_interval_ms": 100,
            "recv_timeout_ms": job["timeout_seconds"] * 1000,
        },
        logging_level="info",
    )


def _device(cipher: str, key_bits: int) -> Any:
    config = {
        "sk_keeper": {"party": "guest"},
        "evaluators": [{"party": "host"}],
        "he_parameters": {
            "schema": SCHEMAS[cipher],
            "key_pair": {"generate": {"bit_size": key_bits}},
        },
        "encoding": {
            "cleartext_type": "DT_I32",
            "encoder": "IntegerEncoder",
            "encoder_args": {"scale": 1},
        },
    }
    return sf.HEU(config, spu.FieldType.FM128)


def _train(job: dict[str, Any]) -> None:
    files, settings = job["files"], job["settings"]
    guest, host = sf.PYU("guest"), sf.PYU("host")
    parts = {guest: guest(_features)(files["guest"]), host: host(_features)(files["host"])}
    labels = guest(_labels)(files["guest"])
    sf.wait([*parts.values(), labels])

    driver.mark("start", sf.__version__)
    logging.getLogger().addHandler(Trees())
    parameters = {
        "num_boost_round": settings["num_trees"],
        "max_depth": settings["max_depth"],
        "sketch_eps": 1 / settings["max_bin"],
        "learning_rate": settings["learning_rate"],
        "reg_lambda": settings["l2"],
        "objective": "logistic",
        # Otherwise the first tree uses no encryption.
        "first_tree_with_label_holder_feature": False,
    }
    x = FedNdarray(parts, PartitionWay.VERTICAL)
    y = FedNdarray({guest: labels}, PartitionWay.VERTICAL)
    model = Sgb(_device(job["cipher"], settings["key_bits"])).train(parameters, x, y)
    driver.mark("auc", float(sf.reveal(guest(roc_auc_score)(labels, model.predict(x)))))


def _play(role: str, job: dict[str, Any]) -> None:
    _connect(role, job)
    _train(job)


if __name__ == "__main__":
    driver.run(_play)
