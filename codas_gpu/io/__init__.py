"""Reading tables of features from files and pipes, and writing their labels."""

from codas_gpu.io.columns import Features
from codas_gpu.io.source import InputError, Options
from codas_gpu.io.stream import Chunk, Stream, feature_rows

__all__ = ["Chunk", "Features", "InputError", "Options", "Stream", "feature_rows"]
