"""Settings found by the name of the data set."""
