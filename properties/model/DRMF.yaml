# The settings are in HARMF.yaml. Those of its attention have no effect.
text_sides: both
list_readout: False
