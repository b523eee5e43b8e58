# Two clusters in the rows of three sites. Each site's output is the cluster of each of its rows.
name: shared-kmeans
guest: bank
hosts: [telco, insurer]
arbiter: hub
data:
  bank: members
  telco: members
  insurer: members
seed: 7
steps:
  - use: horizontal-kmeans
    with: {k: 2}
