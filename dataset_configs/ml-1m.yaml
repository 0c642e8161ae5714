# MovieLens 1M.
time_unit: s
