protocol: cold-user
embedding_size: 10              # At most 64.
lambdas: auto                   # L2 of [user biases, item biases, user vectors, item vectors]. auto: by cross-validation.
shrink_to_mean: False           # Without standardise: L2 pulls vectors towards those that give the mean rating, not zero.
standardise: True               # Fit the ratings less their mean, over their standard deviation.
biases: True                    # A bias for each user and each item.
epochs: 1                       # The model is solved at once.

presets:
  paper:
    embedding_size: 10

    # Left open by the paper
    shrink_to_mean: True

    # Additions
    standardise: False
    biases: False

search_space:
  embedding_size: [2, 4, 10, 20]
