// Step 3, from the log. The screen's rows are now the snapshots of the chains' centres. Two centres
// are within reach only if their snapshots are within that reach plus both drifts.
//
// Between samples, core centres within reach of each other are in one cluster. So a sample can
// join two clusters only if its micro-cluster moves or becomes core, and only with a centre that
// was not already within its reach.

// A thread to a micro-cluster.
KERNEL name_sides(Model model, Batch batch, Log log, Chains chains, Joins joins) {
    if (thread_number() >= model.size + batch.status->founders) return;
    const int j = thread_number();
    const bool core = state_before(model, log, chains, j, batch.rows).core;
    joins.sides[j] = !core ? -1 : j < model.size ? model.clusters[j] : j;
}

// A warp to a chain.
KERNEL sketch_chains(Model model, Batch batch, Chains chains, Screen screen) {
    const int chain = warp_number();
    if (chain >= batch.status->chains) return;
    sketch_row(model, screen, snapshot(model, batch, chains.owners[chain]), chain);
}

// Whether `j` may be a core centre of another cluster, within `reach` of the row's snapshot.
DEVICE bool may_join(const Bounds& bounds, const Chains& chains, const Joins& joins, int side,
                     float reach, int j) {
    const int other = joins.sides[j];
    return (other >= 0) & (other != side) & bounds.within(j, reach + chains.drifts[j]);
}

// Clears whole chains at once, which on a settled stream is almost all of them. A warp to a chain.
KERNEL watch(Model model, Batch batch, Chains chains, Screen screen, Joins joins) {
    const int chain = warp_number();
    if (chain >= batch.status->chains) return;
    const int i = chains.owners[chain], side = joins.sides[i];
    const int columns = side < 0 ? 0 : model.size + batch.status->founders;
    const Bounds bounds(screen, chain);
    const float reach = (float)model.link + chains.drifts[i];
    bool near = false;
#pragma unroll 4
    for (int j = lane(); j < columns; j += LANES) {
        near |= may_join(bounds, chains, joins, side, reach, j);
    }
    near = __ballot_sync(ALL_LANES, near) != 0;
    if (lane() == 0) joins.watched[chain] = near;
}

// Returns whether there was space.
DEVICE bool report(const Joins& joins, int t, int i, int j) {
    int at = 0;
    if (lane() == 0 && (at = atomicAdd(joins.count, 1)) < joins.capacity) {
        int* triple = row_of(joins.triples, at, 3);
        triple[0] = t;
        triple[1] = i;
        triple[2] = j;
    }
    return __shfl_sync(ALL_LANES, at, 0) < joins.capacity;
}

// The joins of the first `rows` rows. A warp to a row.
KERNEL join(Model model, Batch batch, Log log, Chains chains, Screen screen, Joins joins,
            int rows) {
    const int t = warp_number();
    if (t >= rows || !log.joining[t]) return;
    const int i = batch.micro[t], chain = chains.numbers[i], side = joins.sides[i];
    if (!joins.watched[chain]) return;
    const Bounds bounds(screen, chain);
    const Micro now = state_at(model, log, i, t);
    Micro before = {};
    if (!is_founder(model, batch, t)) before = state_before(model, log, chains, i, t);
    const float reach = (float)model.link + now.drift;
    int joined = side;  // the last cluster found within reach; one join with it is enough
    bool space = true;

    auto reaches = [&](const Micro& a, const Micro& b) {
        return a.core && distance(a.centre, b.centre, model.features) < model.squared_reach;
    };
    auto survives = [&](int j) { return may_join(bounds, chains, joins, side, reach, j); };
    auto consider = [&](int j) {
        if (!space || joins.sides[j] == joined) return;
        const Micro other = state_before(model, log, chains, j, t);
        if (!bounds.within(j, reach + other.drift) || !reaches(other, now)) return;
        joined = joins.sides[j];
        if (!reaches(before, other)) space = report(joins, t, i, j);
    };
    for_each_survivor(0, model.size + batch.founded[t], survives, consider);
}
