# Predicts the links of a graph that three sites share, and gives each site its nodes' embeddings.
name: shared-links
guest: bank
hosts: [telco, insurer]
arbiter: hub
data:
  bank: payments
  telco: payments
  insurer: payments
seed: 7
steps:
  - use: graph-links
    with: {epochs: 60, dimensions: 16, test: 0.2}
  - use: evaluate
  - use: graph-embeddings
