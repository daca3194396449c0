"""TEMPORARY: until the editor and run write a model's files by themselves."""

from woe_spark.binning.fit import Fit
from woe_spark.settings import Settings
from woe_spark.storage.fitted import hash_of as hash_of
from woe_spark.storage.model_folder import write_model_files
from woe_spark.storage.publish import Staging


def write_fit(folder: Staging, fit: Fit, settings: Settings) -> None:
    write_model_files(folder, fit)
