# Claims a year. The guest sees the host's score for each row, so the host must approve the job, or
# grant its table with `--allow partial-scores`.
name: claim-frequency
guest: bank
hosts: [telco]
arbiter: hub
data:
  bank: claims
  telco: usage
seed: 7
steps:
  - use: psi
  - use: split
  - use: poisson
    with: {exposure: years, l2: 0.01}
  - use: evaluate
