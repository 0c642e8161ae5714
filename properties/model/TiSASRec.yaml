# The other settings are in ITFR.yaml.
branches: time
item_links: False
