protocol: cold-user

embedding_size: 10              # In both domains. At most 64.
source_lambdas: auto            # L2 of [user biases, item biases, user vectors, item vectors]. auto: by cross-validation.
target_lambdas: auto
shrink_to_mean: False           # Without standardise: L2 pulls vectors towards those that give the mean rating, not zero.
hidden_size: 20                 # Width of the mapping.

# Additions, as in NMACDR.yaml
standardise: True
biases: True
rating_habits: True
linear_start: True
averaging_epochs: 1.0

learning_rate: 0.001
weight_decay: 0.0001

legacy_defaults:
  shrink_to_mean: False

presets:
  paper:
    embedding_size: 10
    learning_rate: 0.01
    weight_decay: 0.0

    # Left open by the paper
    shrink_to_mean: True
    epochs: 300
    stopping_step: 20           # At this rate, validation scores jump from epoch to epoch.

    # Additions
    standardise: False
    biases: False
    rating_habits: False
    linear_start: False
    averaging_epochs: 0.0

search_space:
  embedding_size: [2, 4, 10, 20]
  learning_rate: {low: 0.0002, high: 0.01, log: True}
  weight_decay: {low: 0.00001, high: 0.03, log: True}
  hidden_size: [20, 50, 100]
