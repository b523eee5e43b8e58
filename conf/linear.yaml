# Least squares between two parties, with no arbiter. The weights stay in shares until the end.
name: spending
guest: bank
hosts: [telco]
data:
  bank: spending
  telco: usage
seed: 7
steps:
  - use: psi
  - use: split
  - use: linear
    with: {epochs: 60}
  - use: evaluate
