# The factorisation and training settings are in BiasedMF.yaml.

# The paper's parts
tasks: both                     # both, factorisation (alone) or attention (alone).
user_neighbours: 16             # How many of the user's ratings are attended to, nearest in time first.
item_neighbours: 4              # The same for the item's ratings.
past_only: auto                 # Attend to no rating later than the target. auto: if the split is by time.
attention_size: 8               # Width of the attention network.
dropout_prob: 0.0               # On h_u and h_i.
time_decay: True                # False sets f = 1.
decay_weight: 0.5               # lambda in (1 - lambda + lambda f) q_j.
curve_k: 1.84                   # k and c in f(t) = k / (log10(t)^c + k).
curve_c: 1.25
replay: periodic                # periodic, random or none.
replay_interval: 5              # Epochs between replays; under random, on average.
replay_pool_size: 5             # Snapshots kept. One is taken between epochs.
replay_weight: 0.1              # The snapshot's share in the mix.

# Additions
implicit_feedback: True
recency_logit: True             # Add log f, with a learnt weight, to the attention logits.
empty_slot: True                # Let the attention weights sum to less than 1.
rating_residuals: True          # Add how far above or below expectation the user rated the attended items.
skip_connection: True           # Add p_u to h_u, and q_i to h_i.
attention_l2: 30.0              # L2 penalty on W, beside the sum of squared errors.
