# Classifies the nodes of a graph that three sites share. Edges between sites count, through one
# exchange of neighbour sums, to which each host must consent.
name: shared-graph
guest: bank
hosts: [telco, insurer]
arbiter: hub
data:
  bank: payments
  telco: payments
  insurer: payments
seed: 7
steps:
  - use: graph-nodes
    with: {epochs: 30, clusters: 4, clusters_per_batch: 2, exchange: true}
  - use: evaluate
