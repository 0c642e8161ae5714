"""Made-up logs of a shop, each with one thing to find."""

import numpy as np
import pandas as pd
from support import START

DAY = 86_400


def orders(pick, users=150, days=100, each=6, seed=0):
    """Each user orders on some days. `pick` gives an order's items from a generator, its user and day."""
    random = np.random.default_rng(seed)
    rows = [
        (f"u{user}", f"i{item}", START + day * DAY + user)
        for user in range(users)
        for day in np.sort(random.choice(days, each, replace=False))
        for item in dict.fromkeys(pick(random, user, day))
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


def in_season(random, user, day):
    """Five items sell for ten days, and then the next five. Item 200 sells all the time, but less."""
    return [
        5 * (day // 10) + random.integers(5),
        200 if random.random() < 0.15 else 100 + random.integers(60),
    ]


def by_habit(random, user, day):
    """Each user has three items of their own."""
    return [(7 * user + 13 * random.integers(3)) % 120, random.integers(120)]


def in_genres(random, user, day):
    return 12 * (user % 8) + random.choice(12, 2, replace=False)


def visits(count=400, length=4, seed=0):
    """Each visitor comes once, and clicks items that follow each other."""
    random = np.random.default_rng(seed)
    firsts = random.integers(40, size=count)
    rows = [
        (f"v{visit}", f"i{(first + step) % 40}", START + 3600 * visit + 60 * step)
        for visit, first in enumerate(firsts)
        for step in range(length)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


def views_and_purchases(seed=0):
    """Views are of any item. A user buys in one genre, and there the item that they last put in the cart."""
    random, rows = np.random.default_rng(seed), []
    for user in range(150):
        for day in np.sort(random.choice(100, 5, replace=False)):
            wanted = 12 * (user % 8) + random.integers(12)
            events = [("cart", wanted), *(("view", item) for item in random.integers(96, size=3))]
            events = [*(events[place] for place in random.permutation(4)), ("purchase", wanted)]
            rows += [
                (f"u{user}", f"i{item}", START + day * DAY + 60 * step, kind)
                for step, (kind, item) in enumerate(events)
            ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp", "event"])


def numbers(lists):
    return [int(item[1:]) for item in lists.item_id]
