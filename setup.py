"""Finds the packages, so that a new paper's needs no entry. The rest is in setup.cfg."""

from setuptools import find_namespace_packages, find_packages, setup

properties = find_namespace_packages(include=["properties*", "dataset_configs"])
setup(packages=[*find_packages(include=["recbole_ext*"]), *(f"recbole_ext.{name}" for name in properties)])
