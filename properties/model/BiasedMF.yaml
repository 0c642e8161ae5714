# The training settings are in RatingModel.yaml.
embedding_size: 32              # An upper limit: the prior lets spare dimensions fade.
init_std: 0.05                  # Standard deviation of the first vectors.
standardise: True               # Fit ratings less their mean, over their standard deviation.
biases: True                    # A bias for each user and each item.
implicit_feedback: False        # Add to each vector what was rated and how much, as in SVD++.
prior_weight: 0.45              # Strength of the learnt prior. 0 switches it off.
averaging_epochs: 0.5           # Predict with the weights' moving average over this span. 0 switches it off.

search_space:
  learning_rate: {low: 0.001, high: 0.02, log: True}
  embedding_size: [8, 16, 32, 64]
  prior_weight: {low: 0.2, high: 1.0}
