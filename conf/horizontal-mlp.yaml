# A neural network by FedProx. Training goes on if one host is lost.
name: shared-mlp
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
  - use: horizontal-mlp
    with: {hidden_layers: [16], batch_size: 16, proximal_mu: 0.01, allow_dropouts: true}
  - use: evaluate
