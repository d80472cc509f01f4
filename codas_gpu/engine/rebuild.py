"""Handing cluster ids on to clusters that were made anew, by a rebuild or by a review."""

import numpy as np

from codas_gpu.core.state import Membership

REMEMBERED_HALVINGS = 256  # `resolve` follows a merge for this many half-lives


def with_ids_handed_on(
    old: Membership, groups: np.ndarray, votes: tuple[np.ndarray, ...], halvings: int
) -> Membership:
    """The membership in which each of the `groups` is a cluster, under the id that it inherits.

    `groups` names each micro-cluster's group by its oldest member, or is -1 where it is not core.
    `votes` is three arrays: an old id, a micro-cluster that now holds samples of that cluster, and
    the number of those samples.
    """
    core = groups >= 0
    oldest, numbers = np.unique(groups[core], return_inverse=True)
    voters, holders, weights = votes
    valid = (voters >= 0) & core[holders]
    candidates = np.searchsorted(oldest, groups[holders[valid]])
    offered, heirs = offers(voters[valid], candidates, weights[valid])

    new = np.full(len(oldest), old.next_id)
    np.minimum.at(new, heirs, offered)
    unclaimed = np.flatnonzero(new == old.next_id)
    new[unclaimed] += np.arange(len(unclaimed))

    ids = np.full(len(groups), -1)
    ids[core] = new[numbers]
    merges = np.column_stack([offered, new[heirs], np.full(len(offered), halvings)])
    merges = np.concatenate([old.merges, merges[offered != new[heirs]]])
    return Membership(ids, merges, old.next_id + len(unclaimed), old.settled)


def offers(
    ids: np.ndarray, groups: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each of the `ids`, ascending, and the group that holds most of its weight.

    The lowest group wins a tie.
    """
    order = np.lexsort((groups, ids))
    ids, groups = ids[order], groups[order]
    starts = np.flatnonzero(np.diff(ids, prepend=-1) | np.diff(groups, prepend=-1))
    totals = np.add.reduceat(weights[order], starts)
    ranked = starts[np.argsort(-totals, kind="stable")]
    offered, best = np.unique(ids[ranked], return_index=True)
    return offered, groups[ranked[best]]


def without_expired_merges(membership: Membership, halvings: int) -> Membership:
    """The membership less the merges that `resolve` no longer follows after `halvings`."""
    recent = membership.merges[:, 2] > halvings - REMEMBERED_HALVINGS
    return membership._replace(merges=membership.merges[recent])
