"""The promises that every model keeps, as checks that run on made-up data."""
