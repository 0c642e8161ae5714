# The rest is in NMACDR.yaml.
n_neighbours: 0
liked_only: True
encoder: attention
history_length: 20
list_readout: False

search_space:
  embedding_size: [2, 4, 10, 20]
  learning_rate: {low: 0.0002, high: 0.01, log: True}
  weight_decay: {low: 0.00001, high: 0.03, log: True}
  hidden_size: [20, 50, 100]
  history_length: [10, 20, 30, 60]

presets:
  paper:
    neighbour_search: auto      # The LSH forest is NMACDR's.
    bridge_layers: 1
