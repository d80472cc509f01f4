// Groups the rows into chains by their guesses. The kernels run in the order in which they stand.

DEVICE bool is_founder(const Model& model, const Batch& batch, int t) {
    return batch.guesses[t] == model.size + t;
}

// One thread per name, of which there are at least as many as micro-clusters.
KERNEL clear_chains(Model model, Batch batch, Chains chains) {
    const long long at = thread_number();
    if (at >= model.size + batch.rows) return;
    chains.lengths[at] = chains.pieces[at] = 0;
    chains.drifts[at] = 0;
    chains.first_changes[at] = batch.round == 0 ? 0 : batch.rows;
}

// Numbers the founders in row order, and starts the round's status. One block; each warp takes a
// stretch of the rows.
KERNEL __launch_bounds__(LANES * LANES) number_founders(Model model, Batch batch) {
    __shared__ int totals[LANES];
    const int warps = blockDim.x / LANES, warp = warp_number();
    const int stretch = (batch.rows + warps - 1) / warps;
    const int first = warp * stretch, stop = min(first + stretch, batch.rows);
    int mine = 0;
#pragma unroll 4
    for (int t = first + lane(); t < stop; t += LANES) mine += is_founder(model, batch, t);
    mine = lane_sum(mine);
    if (lane() == 0) totals[warp] = mine;
    if (threadIdx.x == 0) *batch.status = {batch.rows, batch.rows};
    __syncthreads();

    int founded = lane_sum(lane() < warp ? totals[lane()] : 0);
    for (int start = first; start < stop; start += LANES) {
        const int t = start + lane();
        const bool founds = t < stop && is_founder(model, batch, t);
        const unsigned votes = __ballot_sync(ALL_LANES, founds);
        const int before = founded + __popc(votes & earlier_lanes());
        if (t < stop) batch.founded[t] = min(before, batch.room);
        if (founds && before < batch.room) batch.founders[before] = t;
        if (founds && before == batch.room) batch.status->first_surplus = t;
        founded += __popc(votes);
    }
    if (threadIdx.x == blockDim.x - 1) batch.status->founders = min(founded, batch.room);
}

// One warp per founder.
KERNEL sketch_founders(Model model, Batch batch, Screen screen) {
    if (warp_number() >= batch.status->founders) return;
    const int j = model.size + warp_number();
    sketch_column(screen, snapshot(model, batch, j), j);
}

// The index of the micro-cluster that a guess names, or -1.
DEVICE int index_of(const Model& model, const Batch& batch, int name) {
    if (name < model.size) return name;
    const int founder = name - model.size, number = batch.founded[founder];
    return is_founder(model, batch, founder) && number < batch.room ? model.size + number : -1;
}

// Records that row `t` is now in the chain of `name`, or in none if that is -1. If it was in
// another, the log entries of both chains are out of date from this row on.
DEVICE void note_change(const Batch& batch, const Log& log, const Chains& chains, int t, int name) {
    const int before = batch.round == 0 ? name : log.names[t];
    log.names[t] = name;
    if (before == name) return;
    if (before >= 0) atomicMin(chains.first_changes + before, t);
    if (name >= 0) atomicMin(chains.first_changes + name, t);
}

// One thread per row, here and below. The first row of each piece acts for the piece, so a chain
// that holds every row costs 32 times fewer atomics.
KERNEL count_members(Model model, Batch batch, Log log, Chains chains) {
    const int t = thread_number();
    const int j = t < batch.rows ? index_of(model, batch, batch.guesses[t]) : -1;
    const unsigned mask = __match_any_sync(ALL_LANES, j);
    if (t >= batch.rows) return;
    note_change(batch, log, chains, t, j < 0 ? -1 : batch.guesses[t]);
    const bool leads = j >= 0 && !(mask & earlier_lanes());
    batch.micro[t] = j;
    chains.masks[t] = mask;
    chains.places[t] = leads ? atomicAdd(chains.pieces + j, 1) : -1;
    if (leads) atomicAdd(chains.lengths + j, __popc(mask));
}

KERNEL place_chains(Batch batch, Chains chains) {
    const int t = thread_number();
    if (t >= batch.rows || chains.places[t] != 0) return;
    const int j = batch.micro[t], number = atomicAdd(&batch.status->chains, 1);
    chains.starts[j] = atomicAdd(&batch.status->placed, chains.lengths[j]);
    chains.numbers[j] = number;
    chains.owners[number] = j;
}

KERNEL gather_pieces(Batch batch, Chains chains) {
    const int t = thread_number();
    if (t >= batch.rows || chains.places[t] < 0) return;
    chains.leaders[chains.starts[batch.micro[t]] + chains.places[t]] = t;
}

// Each piece counts the rows of its chain's earlier pieces, and writes its own rows after them.
KERNEL order_members(Batch batch, Chains chains) {
    const int t = thread_number();
    if (t >= batch.rows || chains.places[t] < 0) return;
    const int start = chains.starts[batch.micro[t]], pieces = chains.pieces[batch.micro[t]];
    int place = start;
#pragma unroll 8
    for (int at = 0; at < pieces; at++) {
        const int leader = chains.leaders[start + at];
        place += (leader < t) * __popc(chains.masks[leader]);
    }
    for (unsigned mask = chains.masks[t]; mask; mask &= mask - 1) {
        chains.rows[place++] = t - lane() + __ffs(mask) - 1;
    }
}

// How many rows of the chain of `j` come before row `t`.
DEVICE int rows_before(const Chains& chains, int j, int t) {
    int low = 0, high = chains.lengths[j];
    while (low < high) {
        const int middle = (low + high) / 2;
        if (chains.rows[chains.starts[j] + middle] < t) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

// The last row of `j` before row `t`, or -1.
DEVICE int entry_before(const Chains& chains, int j, int t) {
    const int earlier = rows_before(chains, j, t);
    return earlier == 0 ? -1 : chains.rows[chains.starts[j] + earlier - 1];
}

// The state of `j`, which the model has or an earlier row founds, just before row `t`.
DEVICE Micro state_before(const Model& model, const Log& log, const Chains& chains, int j, int t) {
    return state_at(model, log, j, entry_before(chains, j, t));
}
