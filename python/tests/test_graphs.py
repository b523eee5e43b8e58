"""Graphs from DataFrames."""

import numpy as np
import pandas as pd
import pytest

import cofit


def ring(first):
    """Two rings of 15, one of each class. Only the first node of each says which it is."""
    ids = pd.Index(range(first, first + 30), name="account")
    hint = np.r_[1.0, [0] * 14, -1.0, [0] * 14]
    nodes = pd.DataFrame({"hint": hint, "label": [True] * 15 + [False] * 15, "split": "train"}, ids)
    nodes.loc[first + 1, ["split"]], nodes.loc[first + 16, ["split"]] = "test", "none"
    after = [first + at // 15 * 15 + (at + 1) % 15 for at in range(30)]
    return nodes, pd.DataFrame({"src": ids, "dst": after, "via": "007", "remote": None})


def test_nodes_are_classified_and_an_exchange_waits_for_consent(bank, telco):
    for party, first, (own, far) in [(bank, 0, (7, 107)), (telco, 100, (107, 7))]:
        nodes, edges = ring(first)
        crossing = pd.DataFrame({"src": [own], "dst": [far], "remote": "dst"})
        party.upload_graph("payments", nodes, pd.concat([edges, crossing]))
    telco.grant("payments", to="bank", min_leaf_rows=1)
    step = {"use": "graph-nodes", "with": {"exchange": True, "epochs": 30, "dropout": 0}}
    data = {"bank": "payments", "telco": "payments"}
    job = bank.submit(
        {"guest": "bank", "hosts": ["telco"], "arbiter": "hub", "data": data, "steps": [step]}
    )
    theirs = telco.job(job.id)
    for words in ("the ids, the edges, the label", "--allow neighbour-sums", "3 or more nodes"):
        assert words in theirs.consent()
    theirs.approve()
    assert job.wait().info()["metrics"]["graph-nodes"]["withheld_sums"] == 2
    scores = job.output()
    assert scores.loc[[1, 16], ["part", "prediction"]].to_numpy().tolist() == [
        ["test", True],
        ["other", False],
    ]
    with pytest.raises(cofit.CofitError, match="only score a graph"):
        bank.score(job.id, ring(0)[0])


def test_typed_links_give_pairs_and_embeddings(bank):
    nodes = pd.DataFrame({"type": ["user"] * 8 + ["shop"] * 4, "id": [*range(8), *range(4)]})
    edges = pd.DataFrame({"etype": "user:pays:shop", "src": range(8), "dst": [0, 1, 2, 3] * 2})
    bank.upload_graph("shops", nodes, edges.assign(split=["test"] + ["train"] * 7))
    steps = [{"use": "graph-links", "with": {"dimensions": 2}}, {"use": "graph-embeddings"}]
    job = bank.submit({"guest": "bank", "data": {"bank": "shops"}, "steps": steps}).wait()
    pairs = job.output("graph-links")
    assert pairs[["src", "drawn", "label"]].to_numpy().tolist() == [
        ["0", "false", 1],
        ["0", "true", 0],
    ]
    assert job.output().loc["shop|3"].index.tolist() == ["part", "e1", "e2"]

    with pytest.raises(cofit.CofitError, match=r'line 8: dst "shop\|9" is not among the nodes'):
        bank.upload_graph("shops", nodes, edges.assign(dst=[0] * 7 + [9]))
    with pytest.raises(ValueError, match="`src` and `dst`"):
        bank.upload_graph("shops", nodes, edges.rename(columns={"src": "from"}))
