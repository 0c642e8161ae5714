# The other settings are in ITFR.yaml.
branches: attributes
attribute_layers: ~
item_links: False
attribute_links: False
