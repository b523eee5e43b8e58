# Logistic regression on both parties' columns. Each party sees its own coefficients.
name: scorecard
guest: bank
hosts: [telco]
arbiter: hub
data:
  bank: customers
  telco: usage
seed: 7
steps:
  - use: psi
  - use: split
  - use: logistic
    with: {l2: 0.01}
  - use: evaluate
