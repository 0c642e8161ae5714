n_neighbours: 200               # The most similar items that each item keeps.
shrink: 0.1                     # Draws a prediction from few neighbours towards the item's mean.
epochs: 1                       # The model is solved at once.

search_space:
  n_neighbours: [50, 200, 800]
  shrink: [0.0, 0.03, 0.1, 0.3]
