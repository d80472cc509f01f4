"""The micro-clusters, resident in device memory."""

import numpy as np

from codas_gpu.backends.cuda.device import Device
from codas_gpu.backends.cuda.structs import Struct
from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import State


class MicroClusters(Struct):
    """The `Model` of layout.cu."""

    def __init__(self, device: Device) -> None:
        super().__init__(device, "Model")

    @property
    def size(self) -> int:
        return int(self.value["size"][0])

    @property
    def features(self) -> int:
        return int(self.value["features"][0])

    def make_room(self, more: int) -> None:
        size, features = self.size, self.features
        self.reserve((size + more) * features, "centres", keep=size * features)
        self.reserve(size + more, "counts", "spreads", "core", "clusters", "parents", keep=size)

    def load(self, state: State, rules: Rules) -> None:
        size, features = state.centres.shape
        self.set(size=0, features=features, min_samples=rules.min_samples, alpha=rules.alpha)
        self.set(radius=rules.radius, squared_radius=rules.squared_radius)
        self.set(link=rules.link, squared_reach=rules.squared_reach)
        self.make_room(size)
        if not size:
            return
        core = state.ids >= 0
        clusters = np.where(core, state.membership.oldest_members(), np.arange(size)).astype(
            np.int32
        )
        for name, values in {
            "centres": state.centres.ravel(),
            "counts": state.counts,
            "spreads": state.spreads,
            "core": core,
            "clusters": clusters,
            "parents": clusters,
        }.items():
            self[name][: len(values)].set(values)
        self.set(size=size)

    def export(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size, features = self.size, self.features
        if not size:  # the arrays may be missing
            return State.empty(features)[:3]
        centres = self["centres"][: size * features].get().reshape(size, features)
        return centres, self["counts"][:size].get(), self["spreads"][:size].get()
