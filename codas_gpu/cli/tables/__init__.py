"""Reading tables of features from files and pipes, and writing their labels."""

from codas_gpu.cli.tables.columns import Features
from codas_gpu.cli.tables.formats import input_files
from codas_gpu.cli.tables.source import InputError, Options
from codas_gpu.cli.tables.stream import Stream, feature_rows
from codas_gpu.cli.tables.table import Chunk

__all__ = ["Chunk", "Features", "InputError", "Options", "Stream", "feature_rows", "input_files"]
