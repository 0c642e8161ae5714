# MovieLens 100K with the plots of its films.
time_unit: s

models:
  HARMF: &plots
    text_field: plot
  ConvMF: *plots
  DRMF: *plots
  TARMF: *plots
