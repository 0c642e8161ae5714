"""How good the models are. These scripts write docs/results.md."""
