"""Two DataFrames as a party's graph: a tar file of two Parquet files."""

import io
import tarfile

import pandas as pd
import pyarrow as pa

from cofit import _cells, _frames

# These make the tables a graph, so they go as plain text and not as categories.
_NODE_ROLES = ("type", "split", "features")
_EDGE_ROLES = ("etype", "split", "remote")
_ENDS = ["src", "dst"]


def encode(
    ids: pd.Index,
    nodes: pd.DataFrame,
    edges: pd.DataFrame,
    label: tuple[str, pa.Array] | None,
    weight: tuple[str, pa.Array] | None,
) -> _frames.Table:
    if not set(_ENDS) <= set(edges.columns):
        raise ValueError("the edges need the columns `src` and `dst`")
    ends, edges = _frames.split_ids(edges, list(_ENDS))
    tables = {
        "nodes": _frames.encode(ids, _columns(nodes, _NODE_ROLES), label, weight),
        "edges": _frames.encode(ends, _columns(edges, _EDGE_ROLES)),
    }
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, table in tables.items():
            entry = tarfile.TarInfo(f"{name}.parquet")
            entry.size = len(table.parquet)
            archive.addfile(entry, io.BytesIO(table.parquet))
    categorical = [
        name
        for table, roles in zip(tables.values(), (_NODE_ROLES, _EDGE_ROLES), strict=True)
        for name in table.options["categorical"]
        if name.lower() not in roles
    ]
    return _frames.Table(file.getvalue(), {**tables["nodes"].options, "categorical": categorical})


def _columns(frame: pd.DataFrame, roles: tuple[str, ...]) -> dict[str, pa.Array]:
    return {
        str(name): _cells.ids(column) if str(name).lower() in roles else _cells.feature(column)
        for name, column in frame.items()
    }
