# The other settings are in HARMF.yaml. Those of its attention have no effect.
text_sides: item
list_readout: False
learning_rate: 0.0002           # Its features are larger than a GRU's, so the same step goes further.

presets:
  paper:
    lambda_u: 0.1               # Its users have no text, so this pulls them towards zero.
    learning_rate: 0.001
