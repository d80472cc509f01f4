"""Rebuilding the clusters from the present centres, and halving the counts (step 5)."""

import numpy as np

from codas_gpu.backends.cpu.components import components
from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import State


def rebuilt(state: State, rules: Rules, allowance: bool) -> State:
    """The state with its clusters made anew, and the old ids handed on to them.

    With `allowance`, two micro-clusters of one cluster stay joined out to twice the squared reach.
    """
    core = np.flatnonzero(state.counts >= rules.min_samples)
    old = state.ids[core]
    together = old if allowance else np.full(len(core), -1)
    # Components are numbered in the order of their oldest members, which breaks every tie.
    roots, component = np.unique(
        components(state.centres[core], together, rules), return_inverse=True
    )
    offered, heirs = _offers(old, component, state.counts[core])

    new = np.full(len(roots), state.next_id)
    np.minimum.at(new, heirs, offered)
    fresh = np.flatnonzero(new == state.next_id)
    new[fresh] += np.arange(len(fresh))

    ids = np.full(len(state.ids), -1)
    ids[core] = new[component]
    merges = np.column_stack([offered, new[heirs]])[offered != new[heirs]]
    return state._replace(
        ids=ids, merges=np.concatenate([state.merges, merges]), next_id=state.next_id + len(fresh)
    )


def _offers(
    old: np.ndarray, component: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each old id, and the component that holds the largest total count of its former members."""
    members = np.flatnonzero(old >= 0)
    members = members[np.lexsort((component[members], old[members]))]
    old, component = old[members], component[members]
    starts = np.flatnonzero(np.diff(old, prepend=-1) | np.diff(component, prepend=-1))
    totals = np.add.reduceat(counts[members], starts)
    ranked = starts[np.argsort(-totals, kind="stable")]
    offered, best = np.unique(old[ranked], return_index=True)
    return offered, component[ranked[best]]


def halved(state: State) -> State:
    """The state with every count halved, less the micro-clusters and merges that this ends."""
    alive = state.counts >= 2
    return state._replace(
        centres=state.centres[alive],
        counts=state.counts[alive] // 2,
        spreads=state.spreads[alive],
        ids=state.ids[alive],
    ).pruned()
