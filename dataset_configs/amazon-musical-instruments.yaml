# Amazon Musical Instruments reviews of 2014, 5-core, which stand in for the data of HARMF's paper.
time_unit: s

# The paper chooses the lambdas for each data set. These were chosen on the validation rows.
models:
  HARMF, paper: &published {lambda_u: 100.0, lambda_v: 100.0}
  DRMF, paper: *published
  TARMF, paper: *published
