"""A folder that installs and serves a model with no PyTorch, and with no copy of recbole-ext."""
