protocol: rating
user_shrinkage: auto            # How many average ratings each user is given. auto chooses on validation.
item_shrinkage: auto            # The same for items.
epochs: 1                       # The model is solved at once.
