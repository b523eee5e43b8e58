# A credit scorecard, from raw columns to points. docs/scorecard.md walks through it.
name: scorecard
guest: bank
hosts: [telco]
arbiter: hub
seed: 7
data:
  bank: customers
  telco: usage
steps:
  - use: psi
  - use: split
    with: {test: 0.2, stratified: true}
  - use: binning
    with: {bins: 10, output: woe, share_woe: true}
  - use: correlation
  - use: select
    with: {min_iv: 0.01, max_correlation: 0.8}
  - use: logistic
  - use: scorecard
    with: {base_score: 600, base_odds: 20, pdo: 40}
  - use: evaluate
  - use: stability
