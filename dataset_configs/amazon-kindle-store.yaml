# Amazon Kindle Store reviews of 2014, 5-core, from HARMF's paper.
time_unit: s

models:
  HARMF, paper: {dropout_prob: 0.7, lambda_u: 5, lambda_v: 100}
