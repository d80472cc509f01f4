"""Pictures of a model: `plot` draws one with Matplotlib, and `page.report` writes a web page."""

from codas_gpu.plotting.picture import plot

__all__ = ["plot"]
