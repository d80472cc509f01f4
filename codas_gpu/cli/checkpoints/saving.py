"""Saves a model together with its record of progress."""

from typing import Any

from codas_gpu.cli.checkpoints.open_outputs import measured
from codas_gpu.cli.checkpoints.recorder import Recorder
from codas_gpu.cli.checkpoints.spool import Spools
from codas_gpu.core.parameters import Parameters
from codas_gpu.model import model_file
from codas_gpu.model.model import Model


class Checkpoints:
    """The checkpoints of one run. Without a `path` there are none."""

    def __init__(
        self,
        model: Model,
        path: str | None,
        recorder: Recorder,
        spools: Spools | None,
        saved: tuple[dict[str, Any], Parameters] | None,
    ) -> None:
        """`saved` is the record and the parameters in the model file, if there is one yet."""
        self.model, self.path, self.recorder, self.spools = model, path, recorder, spools
        self._saved = saved
        self._earlier_outputs = recorder.progress.open_outputs  # which this run does not touch

    def save(self, open_outputs: list[str] | None = None) -> None:
        """Save, unless nothing has changed. The `open_outputs` will be added to afterwards."""
        if not self.path:
            return
        model, progress = self.model, self.recorder.progress
        self.recorder.seal()
        progress.seen = model.seen
        progress.open_outputs = [*self._earlier_outputs, *map(measured, open_outputs or ())]
        model.progress = record = progress.record()
        if (record, model.parameters) != self._saved:
            if self.spools:
                self.spools.sync()
            model_file.save(model.snapshot(), self.path)
            self._saved = record, model.parameters

    def conclude(self, output: str | None) -> None:
        """Record that the `output` is complete, and only then remove the spools."""
        if not self.path:
            return
        progress, files = self.recorder.progress, list(self.recorder.files.values())
        if self.spools and output and any(file.unwritten for file in files):
            self.spools.note_written(files, output)
        for file in files:
            file.unwritten = 0
        progress.unlabelled = 0
        self.save()
        spools = self.spools or Spools(self.path, progress, ())  # an earlier run may have left some
        for file in files:
            spools.remove(file)
