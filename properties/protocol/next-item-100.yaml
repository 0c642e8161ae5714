# As next-item, but the item is ranked among 100 fixed items that the user never has.
eval_args:
  split: {LS: valid_and_test}
  order: TO                     # By exact time. Ties stay in file order.
  group_by: user
  mode: full
metrics: [Recall, MRR, NDCG, Hit, Precision]
topk: [10]
valid_metric: NDCG@10
filter_inter_by_user_or_item: False   # Or a model that loads the item file could get other rows.
clean_rows: True                # Leave out copies, and rows that say no.
time_unit: auto                 # d, s, ms, us or ns. auto chooses by the size of the timestamps, never d.
encoding: utf-8-sig             # UTF-8, with or without a byte-order mark.
