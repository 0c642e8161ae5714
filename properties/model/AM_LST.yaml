# The long-term branch and the optimiser are set in LFM.yaml, BiasedMF.yaml and RatingModel.yaml.
stopping_step: 5

# The short-term branch
hidden_size: 64                 # Width of the item embeddings and of the GRU.
bptt_steps: 16                  # Steps that a lane takes in a batch. No gradient reaches further back.
loss_type: auto                 # CE (full softmax), sampled, BCE, BPR, or auto: CE up to 5,000 items, then sampled.
sampled_negatives: 2048         # Draws that a batch shares, under the sampled softmax.

# The fusion
attention: True                 # False mixes the scores with the same weights for every pair.
attention_size: 64              # Width of the vector x_k that a score is embedded as.
warm_up_epochs: 0               # So long, only the branches train.
fusion_epochs: 8                # So long after that, users' latest training rows fit the fusion. Then they join the branches.
fusion_ranking_weight: 0.0      # Without separate_read_outs: weight of a ranking loss beside the fusion's squared error.

# Additions
longest_history: 4096           # The GRU trains on stretches of so many events, and predicts from the last so many.
separate_read_outs: True        # One fusion for ratings and one for ranking. The GRU also predicts ratings.
item_links: False               # With those, add a Blend to the rankings.
rating_loss_weight: 4.0         # Weight of the GRU's squared rating error, beside its ranking loss. For a shared state.
read_details: True              # The GRU reads each event's rating and time gap, as well as its item.
attention_context: True         # The attention also sees the history's length and age, and how well LFM fits it.
attention_l2: 4000.0            # Weight of |h|^2 in the ratings' attention, beside the sum of squared errors.
horizon: auto                   # Targets lie up to this share of a history ahead. auto: as far as test rows do.
ranking_horizon: 3              # The ranking's targets lie at most so many events ahead. ~: as far as the ratings' do.
rating_state_size: 32           # Width of a second GRU, for the ratings alone. 0: they share the first one's state.
mask_seen: auto                 # Leave a history's latest earlier items out of the softmax. auto: as exclude_seen.
hidden_dropout_prob: auto       # auto: from 0.5 at 10 training rows an item down to 0.1 at 550.

legacy_defaults:
  attention_l2: 0.0
  ranking_horizon: ~
  rating_state_size: 0
  fusion_ranking_weight: 0.0
  longest_history: ~
  item_links: False

presets:
  paper:
    hidden_size: 64
    attention_size: 64

    # Left open by the paper
    warm_up_epochs: 6           # With no mean, LFM starts so far off that the attention would leave it for good.
    fusion_ranking_weight: 0.3
    hidden_dropout_prob: 0.3
    stopping_step: 8            # Longer than the warm-up.

    # Additions
    longest_history: ~
    separate_read_outs: False
    item_links: False
    read_details: False
    attention_context: False
    attention_l2: 0.0
    horizon: 0.0
    ranking_horizon: ~
    rating_state_size: 0
    mask_seen: False

search_space:
  learning_rate: {low: 0.001, high: 0.02, log: True}
  embedding_size: [8, 16, 32, 64]
  prior_weight: {low: 0.2, high: 1.0}
  hidden_size: [32, 64, 128]
  hidden_dropout_prob: {low: 0.1, high: 0.6}
  rating_state_size: [16, 32, 64]
  ranking_horizon: [1, 3, 8]
