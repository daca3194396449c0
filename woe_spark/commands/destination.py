# TEMPORARY: what commands/job.py still needs for outputs that are no tables.
from woe_spark.errors import SettingsError
from woe_spark.locations import locate
from woe_spark.storage.folder import OutputFolder, refuse_overlap
from woe_spark.storage.publish import Staging


class Destination:
    name = None

    def __init__(self, command, output, inputs, *others):
        self.command = command
        self.output = output
        self.inputs = inputs

    def open(self, record): ...
    def check_with(self, spark): ...
    def location(self, spark): ...
    def publish(self, record): ...
    def abandon(self, record): ...


class FolderDestination(Destination):
    def open(self, record):
        output = self.output
        if not output.path:
            raise SettingsError("No output is set. Pass --output FOLDER or set output.path.")
        refuse_overlap(locate(output.path), self.inputs)
        writes_model = self.command.writes == "model"
        self.staging = Staging(
            OutputFolder(output.path, None, output.mode == "overwrite", None, writes_model)
        )
        self.name = self.staging.name
        self.publish = self.staging.publish
        self.abandon = self.staging.abandon
        self.staging.begin(record)


class TableDestination(Destination): ...


DatabaseDestination = TableDestination
ObservedThinRows = SparkSource = check_periods = None
Period = None
