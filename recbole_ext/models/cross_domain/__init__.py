"""Models that predict a user's ratings in one domain from those in another."""
