// The sequential commit: one block walks the batch in order. Its warps share step 1, and the first
// does step 2. It leaves the log, guesses that are all right, and in `first_surplus` the row at
// which it stopped.

constexpr int WALKING_WARPS = 16;

// The nearest centre in this warp's share, among those that may be within r. A micro-cluster's own
// radius may be smaller, but the nearest decides even if it does not absorb. Those that the batch
// founded have no products yet, so all of them are measured.
DEVICE Nearest nearest_in_share(const Model& model, const Batch& batch, const Log& log,
                                const Chains& chains, const Screen& screen, int t, int founded) {
    const int warps = blockDim.x / LANES, warp = warp_number();
    const Bounds bounds(screen, t);
    Nearest best = nobody();
    auto survives = [&](int j) { return bounds.within(j, 1 + chains.drifts[j]); };
    auto consider = [&](int j) {
        const double* centre = centre_of(model, log, j, state_at(model, log, j, chains.latest[j]));
        best = nearer(best, {distance(sample(model, batch, t), centre, model.features), j});
    };
    const int share = model.size / warps + 1, first = warp * share;
    for_each_survivor(first, first + min(share, model.size - first), survives, consider);
    for (int j = model.size + warp; j < model.size + founded; j += warps) consider(j);
    return best;
}

// Step 2. Returns whether the row founds, and does nothing if it would and the batch has no room.
DEVICE bool take(const Model& model, const Batch& batch, const Log& log, const Chains& chains,
                 int t, Nearest best, int founded) {
    int j = best.micro;
    Micro micro = {};
    if (j >= 0) micro = state_at(model, log, j, chains.latest[j]);
    const bool founds = j < 0 || !(best.distance < squared_radius(model, micro.spread));
    if (founds && founded == batch.room) return true;
    if (founds) j = model.size + founded;
    micro = founds ? found(model, batch, log, t)
                   : absorb_in_memory(model, batch, log, t, j, micro, best.distance);
    const bool moved = !founds && micro.centre_row == t;
    const float drift = moved ? measure_drift(model, batch, log, t, j) : 0;
    __syncwarp();  // every lane has read `latest`
    if (lane() == 0) {
        if (founds) batch.founders[founded] = t;
        batch.guesses[t] = name_of(model, batch, j);
        chains.latest[j] = t;
        if (moved && j < model.size) chains.drifts[j] = fmaxf(chains.drifts[j], drift);
    }
    return founds;
}

KERNEL __launch_bounds__(WALKING_WARPS * LANES)
walk(Model model, Batch batch, Log log, Chains chains, Screen screen) {
    __shared__ double distances[WALKING_WARPS];
    __shared__ int micro[WALKING_WARPS];
    for (int j = threadIdx.x; j < model.size; j += blockDim.x) {
        chains.latest[j] = -1;
        chains.drifts[j] = 0;
    }
    __syncthreads();
    int t = 0, founded = 0;
    for (; t < batch.rows; t++) {
        Nearest best = nearest_in_share(model, batch, log, chains, screen, t, founded);
        if (lane() == 0) {
            distances[warp_number()] = best.distance;
            micro[warp_number()] = best.micro;
        }
        __syncthreads();  // the shares are complete
        bool founds = false;
        if (warp_number() == 0) {
            for (int warp = 1; warp < blockDim.x / LANES; warp++) {
                best = nearer(best, {distances[warp], micro[warp]});
            }
            founds = take(model, batch, log, chains, t, best, founded);
        }
        founded += __syncthreads_or(founds) != 0;
        if (founded > batch.room) break;
    }
    if (threadIdx.x == 0) *batch.status = {batch.rows, t};
}
