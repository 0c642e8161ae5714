"""Importing this package makes RecBole run on current libraries, and adds models and protocols to it."""

import sys

from recbole_ext import plugin
from recbole_ext.moved import MovedModules

sys.meta_path.append(MovedModules())
plugin.install()

# These import RecBole's models, which must wait for the shims.
from recbole_ext.errors import DataError, RecboleExtError, SettingError, TrainingError
from recbole_ext.experiments.comparing import compare
from recbole_ext.experiments.tuning import tune
from recbole_ext.inference.recommender import load
from recbole_ext.sources.conversion import from_dataframe
from recbole_ext.version import VERSION

__all__ = [
    "DataError",
    "RecboleExtError",
    "SettingError",
    "TrainingError",
    "compare",
    "from_dataframe",
    "load",
    "tune",
]
__version__ = VERSION
