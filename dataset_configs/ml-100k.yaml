# MovieLens 100K, which comes with RecBole. Values for one model go under `models: <Model>:`.
time_unit: s
