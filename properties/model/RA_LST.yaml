# The other settings are in AM_LST.yaml.
attention: False
