// The fold: step 2 along each chain, as if its guesses were right. One warp per chain.
//
// A chain's steps depend on each other, so the longest chain sets the time of a round. A chain is
// therefore folded only from the first row that entered or left it since the last round. The log
// entries before that row were made from the same rows in the same order, and still hold.

// The part of a chain that is left to fold.
struct Remainder {
    int j;
    Micro micro;  // the state before it
    const int* rows;
    int length;
};

// The remainder of this warp's chain. A founder is logged here, so the remainder only absorbs.
DEVICE Remainder begin_fold(const Model& model, const Batch& batch, const Log& log,
                            const Chains& chains) {
    const int j = chains.owners[warp_number()], length = chains.lengths[j];
    const int* rows = chains.rows + chains.starts[j];
    const int done = rows_before(chains, j, chains.first_changes[name_of(model, batch, j)]);
    if (lane() == 0) raise_to(&batch.status->longest_fold, length - done);
    if (done == 0 && j >= model.size) {
        return {j, found(model, batch, log, rows[0]), rows + 1, length - 1};
    }
    return {j, state_at(model, log, j, done ? rows[done - 1] : -1), rows + done, length - done};
}

// A lane's coordinates of a point. Those past the last feature are 0, and add nothing to D.
template <int PER_LANE>
struct Coordinates {
    double values[PER_LANE];

    DEVICE Coordinates(const double* point, int features) {
#pragma unroll
        for (int step = 0; step < PER_LANE; step++) {
            const int at = step * LANES + lane();
            values[step] = at < features ? point[at] : 0;
        }
    }
};

// The centre stays in registers, and each sample is loaded a step ahead, so a step never waits for
// what the step before it stored.
template <int PER_LANE>
DEVICE void fold_in_registers(const Model& model, const Batch& batch, const Log& log,
                              const Chains& chains) {
    if (warp_number() >= batch.status->chains) return;
    const Remainder rest = begin_fold(model, batch, log, chains);
    if (rest.length == 0) return;
    auto row_at = [&](int at) { return rest.rows[min(at, rest.length - 1)]; };
    Micro micro = rest.micro;
    int t = row_at(0), next_t = row_at(1);
    long long weight = weight_of(batch, t);
    Coordinates<PER_LANE> c(centre_of(model, log, rest.j, micro), model.features);
    Coordinates<PER_LANE> x(sample(model, batch, t), model.features);
    for (int at = 0; at < rest.length; at++) {
        const Coordinates<PER_LANE> next_x(sample(model, batch, next_t), model.features);
        const long long next_weight = weight_of(batch, next_t);
        const int later_t = row_at(at + 2);
        double sum = 0;
#pragma unroll
        for (int step = 0; step < PER_LANE; step++) sum += square(x.values[step] - c.values[step]);
        micro = absorb(model, log, t, weight, micro, lane_sum(sum), [&](double w, double* out) {
#pragma unroll
            for (int step = 0; step < PER_LANE; step++) {
                const int feature = step * LANES + lane();
                c.values[step] = moved(c.values[step], x.values[step], w);
                if (feature < model.features) out[feature] = c.values[step];
            }
        });
        x = next_x, weight = next_weight, t = next_t, next_t = later_t;
    }
}

// Each of these takes up to the number of features in its name.
KERNEL fold_64(Model model, Batch batch, Log log, Chains chains) {
    fold_in_registers<64 / LANES>(model, batch, log, chains);
}

KERNEL fold_128(Model model, Batch batch, Log log, Chains chains) {
    fold_in_registers<128 / LANES>(model, batch, log, chains);
}

KERNEL fold_384(Model model, Batch batch, Log log, Chains chains) {
    fold_in_registers<384 / LANES>(model, batch, log, chains);
}

KERNEL fold_1024(Model model, Batch batch, Log log, Chains chains) {
    fold_in_registers<1024 / LANES>(model, batch, log, chains);
}

// For centres that do not fit in registers.
KERNEL fold_any(Model model, Batch batch, Log log, Chains chains) {
    if (warp_number() >= batch.status->chains) return;
    const Remainder rest = begin_fold(model, batch, log, chains);
    Micro micro = rest.micro;
    for (int at = 0; at < rest.length; at++) {
        const int t = rest.rows[at];
        const double* centre = centre_of(model, log, rest.j, micro);
        const double D = distance(sample(model, batch, t), centre, model.features);
        micro = absorb_in_memory(model, batch, log, t, rest.j, micro, D);
    }
}

// Measures how far each newly logged centre has drifted, and finds each chain's largest drift. No
// step depends on that, so it is done after the fold, by one warp per row.
KERNEL measure_drifts(Model model, Batch batch, Log log, Chains chains) {
    const int t = warp_number();
    if (t >= batch.rows || batch.micro[t] < 0 || log.centre_rows[t] != t) return;
    const int j = batch.micro[t];
    const bool is_new = t >= chains.first_changes[batch.guesses[t]];
    const float drift = is_new ? measure_drift(model, batch, log, t, j) : log.drifts[t];
    if (lane() != 0) return;
    if (is_new) log.drifts[t] = drift;
    raise_to((int*)chains.drifts + j, __float_as_int(drift));
    if (j < model.size) raise_to(&batch.status->largest_drift, __float_as_int(drift));
}
