# NMACDR's fourth scenario.
rm_dup_inter: last
source_domain:
  dataset: douban-movie
target_domain:
  dataset: douban-music

models:
  NMACDR, paper: {history_length: 60}
