protocol: top-n
half_life: auto                 # Later events that halve an event's weight. auto learns a curve from times and order.
ridge_strength: auto            # L2 of the ridge between items. auto chooses on held-out training rows.
use_content: True               # Read the item file's labels and text, and the training reviews.
use_trees: True                 # After a cut by date, add boosted trees if the latest training period prefers them.
text_field: review              # The reviews' field, if the interactions have it.
list_neighbours: 200            # With a source domain: the shared users that each head of the attention takes.
neighbour_search: auto          # lsh or exact. auto: exact for small data, and lsh where that is faster.
train_neg_sample_args: ~
epochs: 1
legacy_defaults:
  use_trees: False
search_space:
  ridge_strength: {low: 10.0, high: 10000.0, log: True}
  use_content: [True, False]
