# The other settings are in BiasedMF.yaml.
protocol: rating-temporal
implicit_feedback: True
reg_weight: 0.0                 # The paper's L2 rate, beta. The learnt prior takes its place.

presets:
  paper:
    embedding_size: 10

    # Left open by the paper
    init_std: 0.1
    reg_weight: 0.1
    learning_rate: 0.01

    # Additions
    standardise: False
    biases: False
    implicit_feedback: False
    prior_weight: 0.0
    averaging_epochs: 0.0
