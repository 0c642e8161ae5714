"""Plain PyTorch parts that know nothing of RecBole."""
