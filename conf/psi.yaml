# Finds the customers that both parties have. Each gets the list as the output of `psi`.
name: common-customers
guest: bank
hosts: [telco]
data:
  bank: customers
  telco: usage
steps:
  - use: psi
