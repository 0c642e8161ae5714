# Rating prediction with each user's ratings split by exact time. Ties stay in file order.
eval_args:
  split: {RS: [0.8, 0.1, 0.1]}
  order: TO
  group_by: user
  mode: labeled
metrics: [RMSE, MAE]            # On the original scale, with predictions clipped to it.
valid_metric: RMSE
eval_batch_size: 32768
threshold: ~                    # It would replace the ratings with 0 and 1.
train_neg_sample_args: ~
time_unit: auto                 # d, s, ms, us or ns. auto chooses by the size of the timestamps, never d.
encoding: utf-8-sig             # UTF-8, with or without a byte-order mark.
