# The other settings are in ITFR.yaml.
branches: time
