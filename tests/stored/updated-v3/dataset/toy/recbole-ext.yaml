# Every run on this data set starts from these settings.
data_format: 1
encoding: utf-8-sig
time_unit: s
load_col:
  inter: [user_id, item_id, rating, timestamp]
