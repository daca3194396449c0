"""TEMPORARY"""

from woe_spark.storage.model_folder import load_fitted


def load(path):
    return load_fitted(path)
