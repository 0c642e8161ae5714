"""From users' files to atomic files, and from those to tensors. `sources` needs no PyTorch."""
