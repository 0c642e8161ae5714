# Rating prediction on a random split: the same rows that RecBole gives for the same seed.
eval_args:
  split: {RS: [0.8, 0.1, 0.1]}
  order: RO
  group_by: none
  mode: labeled
metrics: [RMSE, MAE]            # On the original scale, with predictions clipped to it.
valid_metric: RMSE
eval_batch_size: 32768
clean_rows: True                # Leave out copies, and rows that say no.
time_unit: auto                 # d, s, ms, us or ns. auto chooses by the size of the timestamps, never d.
encoding: utf-8-sig             # UTF-8, with or without a byte-order mark.
