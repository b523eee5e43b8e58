# Scores the guest's rows that the host also has. The scores are the output of `predict`.
name: scoring
guest: bank
hosts: [telco]
data:
  bank: customers
  telco: usage
model: MODEL_ID # from `cofit model list`
