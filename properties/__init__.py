"""Default settings of the models, protocols and presets."""
