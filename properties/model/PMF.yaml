# The other settings are in BiasedMF.yaml.
biases: False
