# Amazon Kindle Store reviews of 2014, 5-core, from HARMF's paper.
time_unit: s

models:
  HARMF, paper: &published {dropout_prob: 0.7, lambda_u: 5, lambda_v: 100}
  DRMF, paper: *published
  TARMF, paper: *published
  ConvMF, paper: {dropout_prob: 0.7, lambda_v: 100}   # Its users have no text, so it keeps its own lambda_u.
