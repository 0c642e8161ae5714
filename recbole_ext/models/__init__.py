"""RecBole models that assemble the layers."""
