"""RecBole's data sets, with exact values and with each history stored once."""
