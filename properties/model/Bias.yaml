user_shrinkage: auto            # How many average ratings each user is given. auto chooses on validation.
item_shrinkage: auto            # The same for items.
epochs: 1                       # The model is solved at once.

search_space:
  user_shrinkage: {low: 0.25, high: 100.0, log: True}
  item_shrinkage: {low: 0.25, high: 100.0, log: True}
