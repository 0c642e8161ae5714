# The other training settings are in RatingModel.yaml.
layer_sizes: [128, 64]          # Widths of the layers of each network.
learning_rate: 0.001
weight_decay: 0.001

search_space:
  learning_rate: {low: 0.0002, high: 0.005, log: True}
  weight_decay: {low: 0.00001, high: 0.01, log: True}
  layer_sizes: [[64, 32], [128, 64], [256, 128, 64]]
