"""Record what PyTorch Geometric's GCN and GraphSAGE give on a small graph, in graphs.json.

It needs torch and torch_geometric. They are large, so make.py does not run it.
"""

import json
from pathlib import Path

import torch
import torch_geometric
from torch.nn import functional
from torch_geometric.nn import DistMult, GCNConv, SAGEConv
from torch_geometric.utils import to_undirected

NODES = 9  # The last has no edge.
EDGES = [[0, 1], [0, 2], [0, 3], [1, 2], [3, 4], [4, 5], [5, 6], [2, 6], [6, 7], [1, 0]]


def flat(layers, relations, of):
    """In cofit's order: layer by layer and unit by unit, each unit's constant last."""
    groups = [
        [layer.lin.weight, layer.bias]
        if isinstance(layer, GCNConv)
        else [layer.lin_r.weight, layer.lin_l.weight, layer.lin_l.bias]
        for layer in layers
    ]
    rows = [torch.column_stack([of(part) for part in group]) for group in [*groups, *relations]]
    return torch.cat([block.flatten() for block in rows]).tolist()


def case(model, relations, features):
    kind = {"gcn": GCNConv, "sage": SAGEConv}[model]
    layers, edges = [kind(3, 4), kind(4, 3)], to_undirected(torch.tensor(EDGES).T)
    for layer in layers:
        for parameter in layer.parameters():
            torch.nn.init.uniform_(parameter, -1, 1)
    outputs = layers[1](layers[0](features, edges).relu(), edges)
    sources, decoder = torch.arange(NODES), []
    if relations:
        targets, kinds, truths = sources * 4 % NODES, sources // 2 % 2, sources % 2
        scorer, bias = DistMult(NODES, relations, 3), torch.randn(relations, requires_grad=True)
        decoder = [[scorer.rel_emb.weight, bias]]
        given = {"node_emb.weight": outputs}
        margins = torch.func.functional_call(scorer, given, (sources, kinds, targets))
        loss = functional.binary_cross_entropy_with_logits(
            margins + bias[kinds], truths.double(), reduction="sum"
        )
    else:
        targets, kinds, truths = sources, sources * 0, sources % 3
        loss = functional.cross_entropy(outputs, truths, reduction="sum")
    loss.backward()
    pairs = torch.column_stack([sources, targets])
    return {
        "model": model,
        "relations": relations,
        "examples": list(zip(pairs.tolist(), kinds.tolist(), truths.tolist(), strict=True)),
        "weights": flat(layers, decoder, lambda parameter: parameter),
        "outputs": outputs.flatten().tolist(),
        "gradient": flat(layers, decoder, lambda parameter: parameter.grad),
    }


def main():
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    features = torch.randn(NODES, 3)
    record = {
        "torch_geometric": torch_geometric.__version__,
        "features": features.tolist(),
        "edges": EDGES,
        "cases": [case(model, count, features) for model in ("gcn", "sage") for count in (0, 2)],
    }
    Path(__file__).with_suffix(".json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
