"""The micro-clusters, resident in device memory."""

import numpy as np

from codas_gpu.backends.contract import Samples
from codas_gpu.backends.cuda import batch_sizing
from codas_gpu.backends.cuda.device import LANES, Device
from codas_gpu.backends.cuda.structs import Struct, with_slack
from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import Membership, State

_SETTLED = -1  # of forest.cu


class MicroClusters(Struct):
    """The `Model` of layout.cu."""

    def __init__(self, device: Device, features: int, rules: Rules) -> None:
        super().__init__("Model")
        self._device, self.features, self.radius, self.size = device, features, rules.radius, 0
        self.set(features=features, min_samples=rules.min_samples, alpha=rules.alpha)
        self.set(radius=rules.radius, squared_radius=rules.squared_radius)
        self.set(link=rules.link, squared_reach=rules.squared_reach)

    @classmethod
    def loaded(cls, device: Device, state: State, rules: Rules) -> "MicroClusters":
        model = cls(device, state.centres.shape[1], rules)
        model._fill(state.counts, state.membership)
        model.write("centres", state.centres)
        model.write("spreads", state.spreads)
        return model

    def rearranged(
        self, kept: np.ndarray, counts: np.ndarray, membership: Membership, rules: Rules
    ) -> "MicroClusters":
        """A new model of the `kept` micro-clusters. Their centres stay on the device."""
        device = self._device
        model = MicroClusters(device, self.features, rules)
        if len(kept) == self.size:
            for name in {"centres", "spreads"} & self.arrays.keys():
                model.own(name, self[name])
            model._fill(counts, membership)
        else:
            model._fill(counts, membership)
            chosen = device.upload(kept.astype(np.int32))
            device.launch("gather_kept", len(kept) * LANES, self, model, chosen)
        return model

    def chosen_centres(self, chosen: np.ndarray) -> Samples:
        """A copy on the device, which is complete, so any stream may read it."""
        if not len(chosen):
            return np.empty((0, self.features))
        centres = self["centres"][: self.size * self.features].reshape((-1, self.features))
        copy = self._device.take(centres, chosen)
        self._device.stream.synchronize()
        return copy

    def _fill(self, counts: np.ndarray, membership: Membership) -> None:
        """Make room for the micro-clusters, and write all but their centres and spreads."""
        ids = membership.ids
        settled = (ids >= 0) & (ids < membership.settled)
        parents = np.where(ids >= 0, membership.oldest_members(), np.arange(len(ids)))
        self.make_room(len(ids))
        self.write("counts", counts)
        self.write("core", ids >= 0)
        self.write("parents", np.where(settled, _SETTLED, parents))
        self.write("settled_ids", np.where(settled, ids, -1))
        self.resize(len(ids))

    def resize(self, size: int) -> None:
        self.size = size
        self.set(size=size)

    def make_room(self, more: int) -> None:
        """Grow the arrays so that `more` micro-clusters can be added. A failure loses nothing."""
        least = batch_sizing.LIMITS.least_values
        for name in self.types:
            width = self.features if name == "centres" else 1
            if self.capacity(name) < (self.size + more) * width:
                size = with_slack(self.size + more, least // width) * width
                grown = self._device.empty(size, self.types[name])
                if used := self.size * width:
                    self._device.copy(grown[:used], self[name][:used])
                self.own(name, grown)
                self._device.return_unused_memory()
