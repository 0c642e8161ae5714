# A pair of domains that stands in for those of NMACDR's paper.
source_domain:
  dataset: amazon-baby
target_domain:
  dataset: amazon-toys
