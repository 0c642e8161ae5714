protocol: cold-user

embedding_size: 10              # In both domains. At most 64.
source_lambdas: auto            # L2 of [user biases, item biases, user vectors, item vectors]. auto: by cross-validation.
target_lambdas: auto
hidden_size: 20                 # Width of the mapping.

# Additions, as in NMACDR.yaml
standardise: True
biases: True
rating_habits: True
linear_start: True
averaging_epochs: 1.0

learning_rate: 0.001
weight_decay: 0.0001
train_batch_size: auto
epochs: 100
stopping_step: 4
show_progress: False
