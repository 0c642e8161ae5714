"""Saved models: predictions, recommendations and explanations in the user's own ids."""
