# Also BuyAgain's, whose half_life_days is that of the user's own events.
protocol: rolling
half_life_days: auto            # auto: the one that would have served the latest training period best.
train_neg_sample_args: ~
epochs: 1
search_space:
  half_life_days: {low: 0.1, high: 1000.0, log: True}
