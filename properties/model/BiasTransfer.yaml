protocol: cold-user
source_lambdas: auto            # L2 of [user biases, item biases]. auto: by cross-validation.
target_lambdas: auto
epochs: 1                       # The model is solved at once.
