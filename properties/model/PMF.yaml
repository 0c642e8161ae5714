# The other settings are in BiasedMF.yaml.
biases: False

presets:
  paper:
    embedding_size: 50
    init_std: 0.1
    weight_decay: 0.0003
    learning_rate: 0.01
    standardise: False
    prior_weight: 0.0
    averaging_epochs: 0.0
