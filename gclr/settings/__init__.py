"""Every setting that can change a result. `--config`, `--set`, sweeps and Python keywords all use these names."""

from gclr.settings.cluster import BUILT_IN_METHODS, MAX_CLUSTERS, ClusterSettings
from gclr.settings.columns import BLOCK_NODES, NO_COLUMN, ColumnSettings
from gclr.settings.idle import idle_settings
from gclr.settings.label import LabelSettings
from gclr.settings.learn import LearnSettings
from gclr.settings.parsing import StrictModel, load_settings, parse, parse_assignments, read_yaml
from gclr.settings.predictor import PredictorSettings
from gclr.settings.shared import HARDWARE_SETTINGS, SCALING_SETTINGS, AskingSettings, ModelSettings, RunSettings
from gclr.settings.sources import InMemory, table_source

__all__ = [
    "BLOCK_NODES",
    "BUILT_IN_METHODS",
    "HARDWARE_SETTINGS",
    "MAX_CLUSTERS",
    "NO_COLUMN",
    "SCALING_SETTINGS",
    "AskingSettings",
    "ClusterSettings",
    "ColumnSettings",
    "InMemory",
    "LabelSettings",
    "LearnSettings",
    "ModelSettings",
    "PredictorSettings",
    "RunSettings",
    "StrictModel",
    "idle_settings",
    "load_settings",
    "parse",
    "parse_assignments",
    "read_yaml",
    "table_source",
]
