protocol: next-item
half_life: auto                 # Later events that halve an event's weight. auto learns a curve from times and order.
MAX_ITEM_LIST_LENGTH: 100
train_neg_sample_args: ~
epochs: 1
search_space:
  half_life: {low: 0.5, high: 30.0, log: True}
