# The other settings are in BiasedMF.yaml.
protocol: rating-temporal
implicit_feedback: True
reg_weight: 0.0                 # The paper's L2 rate, beta. The learnt prior takes its place.
sgd_rate: ~                     # The paper's alpha, for plain SGD on each vector. ~: the run's optimiser trains them.

legacy_defaults:
  sgd_rate: ~

presets:
  paper:
    embedding_size: 10

    # Left open by the paper
    init_std: 0.1
    reg_weight: 0.1
    sgd_rate: 0.01
    train_batch_size: 1024      # Few enough for the summed steps of a popular item to stay small.
    learning_rate: 0.01         # Of AM_LST's GRU and fusion.

    # Additions
    standardise: False
    biases: False
    implicit_feedback: False
    prior_weight: 0.0
    averaging_epochs: 0.0
