"""Reading tables of features from files and pipes, and writing their labels."""

from codas_gpu.cli.tables.columns import Features
from codas_gpu.cli.tables.source import InputError, Options
from codas_gpu.cli.tables.stream import Chunk, Stream, feature_rows

__all__ = ["Chunk", "Features", "InputError", "Options", "Stream", "feature_rows"]
