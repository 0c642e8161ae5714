# The Yelp Open Dataset, from HARMF's paper.
time_unit: s

models:
  HARMF, paper: &published {dropout_prob: 0.5}
  DRMF, paper: *published
  TARMF, paper: *published
  ConvMF, paper: *published
