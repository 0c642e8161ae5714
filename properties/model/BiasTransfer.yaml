protocol: cold-user
source_lambdas: auto            # L2 of [user biases, item biases]. auto: by cross-validation.
target_lambdas: auto
epochs: 1                       # The model is solved at once.

search_space:
  source_lambdas: &pairs [auto, [2, 2], [2, 8], [8, 2], [8, 8], [32, 32]]
  target_lambdas: *pairs
