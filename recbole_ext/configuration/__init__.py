"""Layers a run's settings, and checks them."""
