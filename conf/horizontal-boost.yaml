# Boosted trees on the rows of three sites. Each site gets the whole model.
name: shared-boost
guest: bank
hosts: [telco, insurer]
arbiter: hub
data:
  bank: members
  telco: members
  insurer: members
seed: 7
steps:
  - use: split
  - use: horizontal-boost
    with: {num_trees: 10, max_depth: 3}
  - use: evaluate
