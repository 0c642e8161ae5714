# One cut in time for all users. Each is ranked once, from the history before the cut.
valid_from: ~                   # A date such as 2014-01-31, or a time as in the data. ~: by the shares below.
test_from: ~
targets: period                 # What a list should find: period, next-visit or each-event.
eval_args:
  split: {RS: [0.8, 0.1, 0.1]}
  order: TO
  group_by: none
  mode: labeled
metrics: [RMSE, MAE, Recall, MRR, NDCG, Hit, Precision]   # The first two need ratings, and a model of them.
topk: [10]
valid_metric: RMSE              # NDCG@10 where there is no RMSE.
eval_batch_size: 32768
filter_inter_by_user_or_item: False   # Or a model that loads the item file could get other rows.
clean_rows: True                # Leave out copies, and rows that say no.
time_unit: auto                 # d, s, ms, us or ns. auto chooses by the size of the timestamps, never d.
encoding: utf-8-sig             # UTF-8, with or without a byte-order mark.
