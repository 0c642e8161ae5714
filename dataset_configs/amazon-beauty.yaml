# Amazon Beauty reviews of 2014, 5-core.
time_unit: s

# Chosen on the validation rows of next-item. TiSASRec's defaults were its best, and ITFR has its own.
models:
  IAFR:
    n_layers: 1
    learning_rate: 0.004
  SASRec on all positions:
    learning_rate: 0.002
