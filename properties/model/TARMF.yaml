# The settings are in HARMF.yaml. attention_sides and attention_levels have no effect.
text_sides: both
list_readout: False

presets:
  paper:
    learning_rate: 0.001
