# A pair of domains that stands in for those of NMACDR's paper.
source_domain:
  dataset: douban-music
target_domain:
  dataset: douban-book

models:
  NMACDR, paper: {history_length: 60}   # The paper's for its Douban pairs.
