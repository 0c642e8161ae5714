# The other settings are in ITFR.yaml.
branches: time
request_time: False
