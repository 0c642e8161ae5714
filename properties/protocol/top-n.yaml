# RecBole's usual task: each user's rows at random, the same as RecBole gives for the same seed.
eval_args:
  split: {RS: [0.8, 0.1, 0.1]}
  order: RO
  group_by: user
  mode: labeled
metrics: [Recall, MRR, NDCG, Hit, Precision]
topk: [10]
valid_metric: NDCG@10
eval_batch_size: 32768
filter_inter_by_user_or_item: False   # Or a model that loads the item file could get other rows.
clean_rows: True                # Leave out copies, and rows that say no.
time_unit: auto                 # d, s, ms, us or ns. auto chooses by the size of the timestamps, never d.
encoding: utf-8-sig             # UTF-8, with or without a byte-order mark.
