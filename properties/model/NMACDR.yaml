protocol: cold-user

# The paper's parts
embedding_size: 10              # d, in both domains. At most 64.
source_lambdas: auto            # L2 of [user biases, item biases, user vectors, item vectors]. auto: by cross-validation.
target_lambdas: auto
shrink_to_mean: False           # Without standardise: L2 pulls vectors towards those that give the mean rating, not zero.
n_neighbours: 10                # k. 0 is the ablation without neighbours.
neighbour_search: auto          # lsh or exact. auto: exact for small data, and lsh where that is faster.
history_length: 30              # m. A longer history keeps its latest items.
liked_only: False               # Keep a user's own items only if rated above the middle of the source's scale.
encoder: multi_head             # mean is the ablation without multi-head attention. attention is PTUPCDR's.
n_heads: 2
inner_size: 32                  # Width of the encoder's feed-forward network.
hidden_size: 50                 # Width of the meta network.
bridge_layers: 1                # 2 adds a layer that all users share.

# Additions
standardise: True               # Fit each domain's ratings less their mean, over their standard deviation.
biases: True                    # Users and items have biases, which cross the bridge with the vectors.
rating_habits: True             # So do four summaries of how the user rates.
read_ratings: True              # The encoder sees the user's source ratings.
mark_borrowed: True             # It sees which items are the neighbours'.
leave_one_out: True             # A rating is fitted with its item as it would be without that rating.
absolute_error_weight: 0.8      # Weight of the absolute error beside the squared. 0 trades MAE for a little RMSE.
linear_start: True              # The first epoch solves one bridge for all users. The meta network adds to it, from zero.
averaging_epochs: 1.0           # Predict with the networks' moving average over this span. 0 switches it off.
list_readout: True              # A head that is trained to rank makes the lists. False orders them by the predicted rating.
list_size: auto                 # Width of the head's vectors. auto: 8 times embedding_size, at most 256.
list_epochs: auto               # auto: up to `epochs`, chosen by the validation rows' rankings.
list_decay: 1.0                 # Weight decay of the head's vectors.
list_neighbours: 200            # Shared users that each head of the lists' attention takes.

learning_rate: 0.001
weight_decay: 0.003
train_batch_size: auto          # Ratings in a step, on average. auto: 32 steps an epoch.

legacy_defaults:
  list_size: ~
  list_epochs: auto
  list_decay: 1.0
  shrink_to_mean: False
  bridge_layers: 1
  list_readout: False
  list_neighbours: 200

presets:
  paper:
    embedding_size: 10
    learning_rate: 0.01
    weight_decay: 0.0
    hidden_size: 50
    neighbour_search: lsh
    bridge_layers: 2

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
    read_ratings: False
    mark_borrowed: False
    leave_one_out: False
    absolute_error_weight: 0.0
    list_readout: False

search_space:
  embedding_size: [2, 4, 10, 20]
  learning_rate: {low: 0.0002, high: 0.01, log: True}
  weight_decay: {low: 0.00001, high: 0.03, log: True}
  hidden_size: [20, 50, 100]
  history_length: [10, 20, 30, 60]
  n_neighbours: [0, 5, 10, 30]
