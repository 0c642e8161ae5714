"""How fast and how fresh a saved model's lists are."""
