# Every run on this data set starts from these settings.
data_format: 2
encoding: utf-8-sig
time_unit: s
load_col:
  inter: [user_id, item_id, rating, timestamp]
conversion: {missing_ids: guest}
