# NMACDR's first scenario. Its paper says only "video", which we take to be Instant Video.
rm_dup_inter: last
source_domain:
  dataset: amazon-instant-video
target_domain:
  dataset: amazon-toys

models:
  NMACDR, paper: {history_length: 60}   # The paper's best in RMSE. In MAE it is 30.
