"""The papers' data sets, as their publishers give them."""

from recbole_ext.data.sources.published import amazon, douban, filmtrust, movielens, netflix, yelp

READERS = {
    "movielens": movielens.read,
    "filmtrust": filmtrust.read,
    "netflix": netflix.read,
    "amazon": amazon.read,
    "yelp": yelp.read,
    "douban": douban.read,
}
