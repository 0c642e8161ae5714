"""Lists from a compiled model. Nothing here imports PyTorch, RecBole or pandas."""
