"""A seeded graph with planted communities, written a row at a time."""

import random
from pathlib import Path

WIDTH, CLASSES = 16, 4
# The share of the edges that stay within a community.
_WITHIN = 0.9


def label(node: int, community: int) -> str:
    """All nodes of a community have one class."""
    return f"class{node // community % CLASSES}"


def write(folder: Path, nodes: int, edges: int, community: int = 500) -> Path:
    """A node's features hint at its class only faintly, so its neighbours' are needed."""
    folder.mkdir()
    draw = random.Random(1)
    # Formatting every cell would take most of the time, so cells are drawn from pools.
    noise, hints = ([f"{draw.gauss(mean, 1):.3f}" for _ in range(2**16)] for mean in (0, 1))
    with (folder / "nodes.csv").open("w") as file:
        file.write(f"id,label,{','.join(f'x{column}' for column in range(WIDTH))}\n")
        for node in range(nodes):
            picks = memoryview(draw.randbytes(2 * WIDTH)).cast("H")
            cells, hinted = [noise[pick] for pick in picks], node // community % CLASSES
            cells[hinted] = hints[picks[hinted]]
            file.write(f"n{node},{label(node, community)},{','.join(cells)}\n")
    with (folder / "edges.csv").open("w") as file:
        file.write("src,dst\n")
        for _ in range(edges):
            source, lot = int(draw.random() * nodes), draw.random()
            near = min(source - source % community + int(lot * community), nodes - 1)
            file.write(f"n{source},n{near if draw.random() < _WITHIN else int(lot * nodes)}\n")
    return folder
