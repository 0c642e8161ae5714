# Amazon Beauty reviews of 2014, 5-core.
time_unit: s

# Chosen on the validation rows of next-item. TiSASRec's defaults were its best.
models:
  ITFR: &one_layer
    n_layers: 1
    learning_rate: 0.004
  IAFR: *one_layer
  SASRec on all positions:
    learning_rate: 0.002
