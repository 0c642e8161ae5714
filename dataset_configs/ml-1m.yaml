# MovieLens 1M.
time_unit: s

models:
  ITFR: &long_windows
    MAX_ITEM_LIST_LENGTH: 200
    epochs: 24                  # Under an hour on one core.
  TiSASRec: *long_windows
  IAFR: *long_windows
