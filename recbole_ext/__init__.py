"""Importing this package makes RecBole run on current libraries, and adds models and protocols to it."""

from importlib.metadata import version

from recbole_ext import plugin
from recbole_ext.errors import DataError, RecboleExtError, SettingError, TrainingError

__all__ = ["DataError", "RecboleExtError", "SettingError", "TrainingError"]
__version__ = version("recbole-ext")

plugin.install()
