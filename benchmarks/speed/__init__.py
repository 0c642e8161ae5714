"""What converting and training cost."""
