# Rating prediction for users who are known only in another domain, which source_dataset or source_domain names.
held_out_share: 0.2             # Share of the shared users who are tested. An eighth of the others validate.
eval_args:
  split: {RS: [0.7, 0.1, 0.2]}  # Follows held_out_share, unless you set it.
  order: RO
  group_by: none
  mode: labeled
metrics: [RMSE, MAE]
valid_metric: RMSE
eval_batch_size: 32768
filter_inter_by_user_or_item: False   # Or a model that loads the user or item file could get other rows.
clean_rows: True                # Leave out copies, and rows that say no.
time_unit: auto                 # d, s, ms, us or ns. auto chooses by the size of the timestamps, never d.
encoding: utf-8-sig             # UTF-8, with or without a byte-order mark.
