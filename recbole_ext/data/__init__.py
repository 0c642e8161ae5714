"""From atomic files to tensors."""
