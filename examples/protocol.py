"""A split of your own.

recbole-ext compare --models_from=examples/protocol.py --protocol=last-five --models=LFM --dataset=ml-100k
"""

import numpy as np

import recbole_ext


class LastFive(recbole_ext.Protocol):
    """Each user's last five rows are tested, and the five before them validate."""

    name = "last-five"
    by_time = True
    defaults = {"held_out_rows": 5}

    def split(self, rows, config):
        count, times = config["held_out_rows"], rows.groupby("user_id")["timestamp"]
        later_rows = times.transform("size") - times.rank(method="first")
        parts = np.select([later_rows < count, later_rows < 2 * count], ["test", "valid"], "train")
        # A user with too few rows only trains.
        return np.where(times.transform("size") > 2 * count, parts, "train")
