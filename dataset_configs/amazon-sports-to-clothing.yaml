# NMACDR's second scenario.
rm_dup_inter: last
source_domain:
  dataset: amazon-sports
target_domain:
  dataset: amazon-clothing

models:
  NMACDR, paper: {history_length: 20}
