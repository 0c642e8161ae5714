# The other settings are in ITFR.yaml.
branches: attributes
attribute_layers: ~
