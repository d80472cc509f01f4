// Groups the rows into chains by their guesses. The kernels run in the order in which they stand.

DEVICE bool is_founder(const Model& model, const Batch& batch, int t) {
    return batch.guesses[t] == model.size + t;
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
    if (threadIdx.x == 0) *batch.status = {batch.rows, batch.rows, 0, 0, 0, 0};
    __syncthreads();

    int founded = lane_sum(lane() < warp ? totals[lane()] : 0);
    for (int start = first; start < stop; start += LANES) {
        const int t = start + lane();
        const bool founds = t < stop && is_founder(model, batch, t);
        const unsigned votes = __ballot_sync(ALL_LANES, founds);
        const int before = founded + __popc(votes & ((1u << lane()) - 1));
        if (t < stop) batch.founded[t] = min(before, batch.room);
        if (founds && before < batch.room) batch.founders[before] = t;
        if (founds && before == batch.room) batch.status->first_surplus = t;
        founded += __popc(votes);
    }
    if (threadIdx.x == blockDim.x - 1) batch.status->founders = min(founded, batch.room);
}

// The others take a thread to a row.
KERNEL count_members(Model model, Batch batch, Chains chains) {
    const int t = thread_number();
    if (t >= batch.rows) return;
    int j = batch.guesses[t];
    if (j >= model.size) {
        const int founder = j - model.size, number = batch.founded[founder];
        j = is_founder(model, batch, founder) && number < batch.room ? model.size + number : -1;
    }
    batch.micro[t] = j;
    chains.places[t] = j < 0 ? -1 : atomicAdd(chains.lengths + j, 1);
}

KERNEL place_chains(Batch batch, Chains chains) {
    const int t = thread_number();
    if (t >= batch.rows || chains.places[t] != 0) return;
    const int j = batch.micro[t], number = atomicAdd(&batch.status->chains, 1);
    chains.starts[j] = atomicAdd(&batch.status->placed, chains.lengths[j]);
    chains.numbers[j] = number;
    chains.owners[number] = j;
}

KERNEL gather_members(Batch batch, Chains chains) {
    const int t = thread_number();
    if (t >= batch.rows || batch.micro[t] < 0) return;
    chains.unordered[chains.starts[batch.micro[t]] + chains.places[t]] = t;
}

// Each row counts the earlier ones in its chain. That is a short pass along a chain that the fold
// then has to follow step by step.
KERNEL order_members(Batch batch, Chains chains) {
    const int t = thread_number();
    if (t >= batch.rows || batch.micro[t] < 0) return;
    const int start = chains.starts[batch.micro[t]], length = chains.lengths[batch.micro[t]];
    int earlier = 0;
#pragma unroll 8
    for (int at = 0; at < length; at++) earlier += chains.unordered[start + at] < t;
    chains.rows[start + earlier] = t;
}

// The last row of `j` before row `t`, or -1.
DEVICE int entry_before(const Chains& chains, int j, int t) {
    int low = 0, high = chains.lengths[j];
    if (high == 0) return -1;
    const int* rows = chains.rows + chains.starts[j];
    while (low < high) {
        const int middle = (low + high) / 2;
        if (rows[middle] < t) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low == 0 ? -1 : rows[low - 1];
}

// The state of `j`, which the model has or an earlier row founds, just before row `t`.
DEVICE Micro state_before(const Model& model, const Log& log, const Chains& chains, int j, int t) {
    return state_at(model, log, j, entry_before(chains, j, t));
}
