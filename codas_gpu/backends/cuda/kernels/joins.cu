// Step 3, from the log. The screen's rows are now the snapshots of the chains' centres. Two centres
// are within reach only if their snapshots are within that reach plus both drifts.
//
// Between samples, core centres within reach of each other are in one cluster, or in two settled
// ones. Either way they are in one set of the model's forest, and need no test. So a sample can
// cause a join only if its micro-cluster moves or becomes core, and only with a centre of another
// set that was not already within its reach.

constexpr int NEVER_CORE = -2;  // the side of a micro-cluster that is not core after the batch

// One thread per micro-cluster. The batch's own are entered in the model's spare room.
KERNEL name_sides(Model model, Batch batch, Log log, Chains chains, Joins joins) {
    if (thread_number() >= model.size + batch.status->founders) return;
    const int j = thread_number();
    const bool is_new = j >= model.size;
    if (is_new) {
        model.parents[j] = j;
        model.settled_ids[j] = -1;
    }
    const bool core = state_before(model, log, chains, j, batch.rows).core;
    joins.sides[j] = !core ? NEVER_CORE : is_new ? j : root_of(model.parents, j);
}

// One warp per chain.
KERNEL sketch_chains(Model model, Batch batch, Chains chains, Screen screen) {
    const int chain = warp_number();
    if (chain >= batch.status->chains) return;
    sketch_row(screen, snapshot(model, batch, chains.owners[chain]), chain);
}

// Whether `j` may be a core centre of another set, within `reach` of the row's snapshot.
DEVICE bool may_join(const Bounds& bounds, const Chains& chains, const Joins& joins, int side,
                     float reach, int j) {
    const int other = joins.sides[j];
    return (other != NEVER_CORE) & (other != side) & bounds.within(j, reach + chains.drifts[j]);
}

// Rules out joins for a whole chain at once, which on a steady stream succeeds for almost all of
// them. One warp per chain.
KERNEL watch(Model model, Batch batch, Chains chains, Screen screen, Joins joins) {
    const int chain = warp_number();
    if (chain >= batch.status->chains) return;
    const int i = chains.owners[chain], side = joins.sides[i];
    const int columns = side == NEVER_CORE ? 0 : model.size + batch.status->founders;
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

// Lists a join, and returns whether there was space for it.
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

// Lists the joins of the first `rows` rows. One warp per row.
//
// Of the settled clusters within reach, step 3 joins only the one with the lowest id, so only that
// is listed. A micro-cluster that joined a settled cluster since the host last gave out ids has no
// entry in `settled_ids`, and is listed whenever it comes within reach: the host then chooses.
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
    const float reach = (float)model.link + drift_of(log, now);
    int joined = side;  // the last unsettled cluster found within reach; one join with it is enough
    int partner = -1;   // a centre within reach in the settled cluster with the lowest id so far
    bool space = true;

    auto survives = [&](int j) { return may_join(bounds, chains, joins, side, reach, j); };
    auto consider = [&](int j) {
        const long long id = model.settled_ids[j];
        if (!space || joins.sides[j] == joined) return;
        if (partner >= 0 && id >= model.settled_ids[partner]) return;
        const Micro other = state_before(model, log, chains, j, t);
        auto reaches = [&](const Micro& own) {
            const double *a = centre_of(model, log, i, own), *b = centre_of(model, log, j, other);
            return own.core && other.core && distance(a, b, model.features) < model.squared_reach;
        };
        if (!bounds.within(j, reach + drift_of(log, other)) || !reaches(now)) return;
        if (joins.sides[j] != SETTLED) joined = joins.sides[j];
        if (reaches(before)) return;
        if (id >= 0) {
            partner = j;
        } else {
            space = report(joins, t, i, j);
        }
    };
    for_each_survivor(0, model.size + batch.founded[t], survives, consider);
    if (partner >= 0) report(joins, t, i, partner);
}
