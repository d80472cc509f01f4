"""Clusters, events and scores at arrival in plain NumPy, as docs/watching.md defines them.

It watches a `Reference` under fixed rules, and shares no logic with the product's history.
"""

from dataclasses import dataclass, field

import numpy as np

from . import Reference, distance


@dataclass
class Use:
    """How a micro-cluster has been used."""

    first: int
    last: int
    row_sum: float = 0.0  # over the samples that it remembers
    exemplars: dict[float, int] = field(default_factory=dict)  # rows, by their D at arrival


@dataclass
class Story:
    """What is known of a cluster."""

    first: int
    earned: int = 0
    announced: bool = False
    origin: int = -1  # the cluster that it broke off from


class Watcher:
    def __init__(self, model: Reference) -> None:
        self.model, self.row = model, -1
        self.uses: list[Use] = []
        self.stories: dict[int, Story] = {}
        self.events: list[tuple[int, str, int, int | None]] = []  # row, event, cluster, other
        self.last_birth, self.renewal_due, self.landmarks = -1, 1, model.centres

    def learn(self, x: np.ndarray, weight: int = 1) -> float:
        """Let the model learn a float64 sample, and return its score at arrival."""
        model, score = self.model, self.score(x)
        self.row += 1
        D, before = model.absorber(x)[1], np.append(model.ids, -1)
        i = model.take(x, weight)
        if i == len(self.uses):
            self.uses.append(Use(self.row, self.row))
        use = self.uses[i]
        use.last, use.row_sum = self.row, use.row_sum + weight * self.row
        if np.isfinite(D):
            use.exemplars = dict(sorted((use.exemplars | {D: self.row}).items())[:3])

        if (id_ := int(model.ids[i])) >= 0:
            story = self.stories.setdefault(id_, Story(use.first))
            story.first = min(story.first, use.first)
            story.earned += weight if before[i] >= 0 else 0
            self.merge(id_, i, before, weight)
            self.consider(id_)
        while model.half_life and model.halvings < model.seen // model.half_life:
            self.halve()
        if model.seen >= self.renewal_due:
            self.renew()
        return score

    def merge(self, id_: int, i: int, before: np.ndarray, weight: int) -> None:
        """Take in the clusters that micro-cluster `i` has just joined to cluster `id_`."""
        counts = self.model.counts - weight * (np.arange(len(self.uses)) == i)
        before = before[: len(counts)]
        size = counts[before == id_].sum() + (counts[i] if before[i] < 0 else 0)
        for lost in sorted(set(before[self.model.ids == id_].tolist()) - {-1, id_}):
            if counts[before == lost].sum() > size:  # the larger part says where it came from
                self.stories[id_].origin = self.stories[lost].origin
            size += counts[before == lost].sum()
            self.hand_on(lost, self.stories.pop(lost), id_)

    def hand_on(self, id_: int, story: Story, heir: int) -> None:
        if story.announced and heir != id_:
            self.events.append(
                (self.row, "merged", id_, heir) if heir >= 0 else (self.row, "died", id_, None)
            )
        if heir >= 0:
            theirs = self.stories[heir]
            theirs.first, theirs.earned = (
                min(theirs.first, story.first),
                theirs.earned + story.earned,
            )
            theirs.announced |= story.announced

    def size(self, id_: int) -> int:
        return int(self.model.counts[self.model.ids == id_].sum())

    def mean_age(self, members: np.ndarray) -> float:
        row_sums = np.array([use.row_sum for use in self.uses])
        return self.row - row_sums[members].sum() / self.model.counts[members].sum()

    def consider(self, id_: int) -> None:
        """Announce a cluster if it has lasted, and is fresh or large."""
        model, story, size = self.model, self.stories[id_], self.size(id_)
        if story.announced:
            return
        usual_age, largest = self.mean_age(model.counts > 0), max(map(self.size, self.stories))
        young = usual_age * min(0.75, 1 - 2 / np.sqrt(size))
        fresh = size >= 8 and self.mean_age(model.ids == id_) < young
        large = size >= max(20, min(largest // 8, int(model.counts.sum()) // 100))
        ample = 16 if fresh and story.first > self.last_birth else 256
        lasted = 2 * story.earned >= size or story.earned >= max(ample, size // 4)
        if lasted and (fresh or large):
            origin = model.resolve(story.origin) if story.origin >= 0 else -1
            if not fresh and origin >= 0 and self.stories[origin].announced:
                if size < self.size(origin) // 8:
                    return
                self.events.append((self.row, "split", id_, origin))
            else:
                self.events.append((self.row, "born", id_, None))
                self.last_birth = self.row
            story.announced = True

    def halve(self) -> None:
        model, old = self.model, self.stories
        ids, counts = model.ids, model.counts
        alive = model.halve()
        self.uses = [use for use, is_alive in zip(self.uses, alive, strict=True) if is_alive]
        for use, count in zip(self.uses, counts[alive], strict=True):
            use.row_sum *= (count // 2) / count
            use.exemplars = {D * 1.125: row for D, row in use.exemplars.items()}

        self.stories = {}
        for id_ in np.unique(model.ids[model.ids >= 0]).tolist():
            members = np.flatnonzero(model.ids == id_)
            self.stories[id_] = story = Story(min(self.uses[i].first for i in members))
            members = members[ids[alive][members] >= 0]
            if len(members):  # it comes from the former cluster of its heaviest member
                source = int(ids[alive][members[np.argmax(model.counts[members])]])
                if not old[source].announced:
                    source = old[source].origin
                elif self.size(id_) < 20 and counts[ids == source].sum() >= counts.sum() // 4:
                    source = -1
                heir = model.resolve(source) if source >= 0 else -1
                story.origin = -1 if heir == id_ else heir
        for id_, story in sorted(old.items()):
            story.earned //= 2
            self.hand_on(id_, story, model.resolve(id_))
        self.renewal_due = model.seen

    def renew(self) -> None:
        """Choose the landmarks."""
        model, standings = self.model, np.zeros(len(self.uses))
        for i, (use, count) in enumerate(zip(self.uses, model.counts, strict=True)):
            middle = use.row_sum / count
            span = 1 + max(min(middle - use.first, use.last - middle), 0)
            standings[i] = count * (span * span)
        falling = np.sort(standings)[::-1]
        covering = falling[np.cumsum(falling) >= 0.9 * standings.sum()]
        chosen = standings >= covering.max(initial=0) / 2
        for members in (model.ids == id_ for id_ in self.stories):
            if standings[members].sum() >= 0.01 * standings.sum():
                chosen |= members & (standings >= standings[members].max() / 4)
        total = int(model.counts.sum())
        self.landmarks = model.centres[chosen]
        self.renewal_due = model.seen + max(total // 4, min(4 * total, 4096), 1)

    def score(self, x: np.ndarray) -> float:
        if not len(self.landmarks):
            return 0.0
        return -np.sqrt(distance(x, self.landmarks).min() / (self.model.radius * self.model.radius))

    def exemplars(self, id_: int) -> list[int]:
        """A micro-cluster's nth exemplar has a claim of its count over n. The top three win."""
        members = np.flatnonzero(self.model.ids == id_)
        claims = [
            (-self.model.counts[i] / n, i, row)
            for i in members
            for n, row in enumerate(self.uses[i].exemplars.values(), 1)
        ]
        founder = self.uses[members[np.argmax(self.model.counts[members])]].first
        return [row for *_, row in sorted(claims)[:3]] or [founder]

    def clusters(self) -> list[dict]:
        table = []
        for id_ in sorted(self.stories, key=lambda id_: (-self.size(id_), id_)):
            members = np.flatnonzero(self.model.ids == id_)
            table.append(
                {
                    "cluster": id_,
                    "size": self.size(id_),
                    "micro_clusters": len(members),
                    "first_seen": self.stories[id_].first,
                    "last_seen": max(self.uses[i].last for i in members),
                    "exemplars": self.exemplars(id_),
                    "center": np.average(
                        self.model.centres[members], 0, self.model.counts[members]
                    ),
                }
            )
        return table
