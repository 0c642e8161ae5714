"""The bases, the registry, the shared baselines, and a package for each paper."""
