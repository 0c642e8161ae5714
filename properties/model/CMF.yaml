protocol: cold-user
embedding_size: 10              # At most 64.
lambdas: auto                   # L2 of [user biases, item biases, user vectors, item vectors]. auto: by cross-validation.
shrink_to_mean: False           # Without standardise: L2 pulls vectors towards those that give the mean rating, not zero.
standardise: True               # Fit each domain's ratings less their mean, over their standard deviation.
biases: True                    # A bias for each item, and one for each user in both domains.
epochs: 1                       # The model is solved at once.

legacy_defaults:
  shrink_to_mean: False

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
