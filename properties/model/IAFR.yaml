# The other settings are in ITFR.yaml.
branches: attributes
attribute_layers: ~
request_time: False
