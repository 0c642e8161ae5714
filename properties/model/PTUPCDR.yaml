# The rest is in NMACDR.yaml.
n_neighbours: 0
liked_only: True
encoder: attention
history_length: 20
