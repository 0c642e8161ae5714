"""A class for each protocol: its split, data set, loaders, metrics, simple baselines and refusals."""
