// Step 2, by one warp. It leaves the model as it is, and writes the new state to the log, in the
// sample's row. Each lane reads only the coordinates that it wrote, and holds the rest in
// registers, so a warp needs no barrier to follow a chain.

struct Micro {
    const double* centre;
    long long count;
    double spread;
    bool core;
    float drift;
};

// The state of `j` after row `entry`, or in the model if that is -1.
DEVICE Micro state_at(const Model& model, const Log& log, int j, int entry) {
    if (entry < 0) {
        const double* centre = row_of(model.centres, j, model.features);
        return {centre, model.counts[j], model.spreads[j], model.core[j], 0};
    }
    const double* centre = row_of(log.centres, entry, model.features);
    return {centre, log.counts[entry], log.spreads[entry], log.core[entry], log.drifts[entry]};
}

DEVICE Micro logged(const Log& log, int t, Micro micro, bool joining) {
    if (lane() == 0) {
        log.counts[t] = micro.count;
        log.spreads[t] = micro.spread;
        log.core[t] = micro.core;
        log.drifts[t] = micro.drift;
        log.joining[t] = joining;
    }
    return micro;
}

DEVICE long long weight_of(const Batch& batch, int t) {
    return batch.weights ? batch.weights[t] : 1;
}

DEVICE Micro found(const Model& model, const Batch& batch, const Log& log, int t) {
    double* centre = row_of(log.centres, t, model.features);
    copy_row(centre, sample(model, batch, t), model.features);
    const long long count = weight_of(batch, t);
    const bool core = count >= model.min_samples;
    return logged(log, t, {centre, count, model.squared_radius, core, 0}, core);
}

// Writes c + (x − c)·w, and returns its squared distance from `snapshot`.
DEVICE double move(double* out, const double* c, const double* x, double w, const double* snapshot,
                   int features) {
    double sum = 0;
    auto moved = [&](int at) {
        const double value = c[at] + (x[at] - c[at]) * w;
        sum += square(value - snapshot[at]);
        return value;
    };
    for_each_coordinate(features, moved, [&](int at, double value) { out[at] = value; });
    return lane_sum(sum);
}

// `j`, in state `before`, absorbs row `t` at squared distance D.
DEVICE Micro absorb(const Model& model, const Batch& batch, const Log& log, int t, int j,
                    Micro before, double D) {
    double* centre = row_of(log.centres, t, model.features);
    const long long weight = weight_of(batch, t), count = before.count + weight;
    const double w = (double)weight / (double)count;
    const bool moves = D > squared_radius(model, before.spread) / 4;
    float drift = before.drift;
    if (moves) {
        drift = in_radii(model, move(centre, before.centre, sample(model, batch, t), w,
                                     snapshot(model, batch, j), model.features));
    } else {
        copy_row(centre, before.centre, model.features);
    }
    const double spread = before.spread + (D - before.spread) * w;
    const bool core = before.core || count >= model.min_samples;
    return logged(log, t, {centre, count, spread, core, drift}, core && (moves || !before.core));
}

// How a guess names `j`.
DEVICE int name_of(const Model& model, const Batch& batch, int j) {
    return j < model.size ? j : model.size + batch.founders[j - model.size];
}
