# The other settings are in HARMF.yaml.
text_sides: item
learning_rate: 0.0002           # Its features are larger than a GRU's, so the same step goes further.
