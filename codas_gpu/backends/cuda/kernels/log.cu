// Step 2, by one warp. It leaves the model as it is, and writes the new state to the log, in the
// sample's row. Each lane reads only the coordinates that it wrote, and holds the other state in
// registers, so a warp needs no barrier to follow a chain.

// The state of a micro-cluster at some moment in the batch.
struct Micro {
    long long count;
    double spread;
    bool core;
    int centre_row;  // the row of the log that has its centre, or -1 if the model has
};

// The state of `j` after row `entry`, or in the model if that is -1.
DEVICE Micro state_at(const Model& model, const Log& log, int j, int entry) {
    if (entry < 0) return {model.counts[j], model.spreads[j], model.core[j], -1};
    return {log.counts[entry], log.spreads[entry], log.core[entry], log.centre_rows[entry]};
}

DEVICE const double* centre_of(const Model& model, const Log& log, int j, const Micro& micro) {
    if (micro.centre_row < 0) return row_of(model.centres, j, model.features);
    return row_of(log.centres, micro.centre_row, model.features);
}

DEVICE float drift_of(const Log& log, const Micro& micro) {
    return micro.centre_row < 0 ? 0 : log.drifts[micro.centre_row];
}

// The point at which `j` was sketched, and from which its drift is measured.
DEVICE const double* snapshot(const Model& model, const Batch& batch, int j) {
    if (j < model.size) return row_of(model.centres, j, model.features);
    return sample(model, batch, batch.founders[j - model.size]);
}

// The drift of the centre that row `t` logged for `j`.
DEVICE float measure_drift(const Model& model, const Batch& batch, const Log& log, int t, int j) {
    const double* centre = row_of(log.centres, t, model.features);
    return in_radii(distance(centre, snapshot(model, batch, j), model.features), model.radius);
}

// The name by which guesses refer to `j`.
DEVICE int name_of(const Model& model, const Batch& batch, int j) {
    return j < model.size ? j : model.size + batch.founders[j - model.size];
}

DEVICE long long weight_of(const Batch& batch, int t) {
    return batch.weighted ? batch.weights[t] : 1;
}

DEVICE Micro logged(const Log& log, int t, Micro micro, double D, bool joining) {
    if (lane() == 0) {
        log.distances[t] = D;
        log.counts[t] = micro.count;
        log.spreads[t] = micro.spread;
        log.core[t] = micro.core;
        log.joining[t] = joining;
        log.centre_rows[t] = micro.centre_row;
    }
    return micro;
}

DEVICE Micro found(const Model& model, const Batch& batch, const Log& log, int t) {
    copy_row(row_of(log.centres, t, model.features), sample(model, batch, t), model.features);
    const long long count = weight_of(batch, t);
    const bool core = count >= model.min_samples;
    return logged(log, t, {count, model.squared_radius, core, t}, infinity(), core);
}

DEVICE double moved(double c, double x, double w) { return c + (x - c) * w; }

// A micro-cluster in state `before` absorbs row `t`, at squared distance D. If its centre moves,
// this calls move(w, out), which must write the new centre to `out`.
template <class Move>
DEVICE Micro absorb(const Model& model, const Log& log, int t, long long weight, Micro before,
                    double D, Move move) {
    const long long count = before.count + weight;
    const double w = (double)weight / (double)count;
    const bool moves = D > squared_radius(model, before.spread) / 4;
    if (moves) move(w, row_of(log.centres, t, model.features));
    const double spread = before.spread + (D - before.spread) * w;
    const bool core = before.core || count >= model.min_samples;
    const Micro after = {count, spread, core, moves ? t : before.centre_row};
    return logged(log, t, after, D, core && (moves || !before.core));
}

// `absorb` for a centre that is read from memory.
DEVICE Micro absorb_in_memory(const Model& model, const Batch& batch, const Log& log, int t, int j,
                              Micro before, double D) {
    const double *c = centre_of(model, log, j, before), *x = sample(model, batch, t);
    return absorb(model, log, t, weight_of(batch, t), before, D, [&](double w, double* out) {
        for_each_coordinate(
            model.features, [&](int at) { return moved(c[at], x[at], w); },
            [&](int at, double value) { out[at] = value; });
    });
}
