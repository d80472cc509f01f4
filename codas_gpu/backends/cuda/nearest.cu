// Step 1, and its use on the snapshot: to predict, and to score. A warp to a sample.

struct Nearest {
    double distance;
    int micro;  // -1 for none
};

DEVICE Nearest nobody() { return {infinity(), -1}; }

// A tie goes to the oldest.
DEVICE Nearest nearer(Nearest a, Nearest b) {
    return b.distance < a.distance || (b.distance == a.distance && b.micro < a.micro) ? b : a;
}

DEVICE double squared_radius(const Model& model, double spread) {
    return model.alpha * model.squared_radius + (1 - model.alpha) * spread;
}

// The column with the least bound, or -1, and the least bound among the others.
struct Lowest {
    int column;
    float low, runner_up;
};

DEVICE Lowest lower(Lowest a, Lowest b) {
    const bool second = b.low < a.low || (b.low == a.low && b.column < a.column);
    const float runner_up = fminf(fminf(a.runner_up, b.runner_up), fmaxf(a.low, b.low));
    return {second ? b.column : a.column, fminf(a.low, b.low), runner_up};
}

template <class Test>
DEVICE Lowest lowest_column(const Bounds& bounds, int columns, Test eligible) {
    Lowest mine = {-1, infinity(), infinity()};
#pragma unroll 8
    for (int j = lane(); j < columns; j += LANES) {
        const float low = bounds.low(j) + (eligible(j) ? 0 : infinity());
        mine = lower(mine, {j, low, infinity()});
    }
    for (int half = LANES / 2; half > 0; half /= 2) {
        mine = lower(mine, {__shfl_xor_sync(ALL_LANES, mine.column, half),
                            __shfl_xor_sync(ALL_LANES, mine.low, half),
                            __shfl_xor_sync(ALL_LANES, mine.runner_up, half)});
    }
    return mine;
}

// The nearest eligible centre of the snapshot. If none is within `reach`, it may give another.
template <class Test>
DEVICE Nearest nearest_in_snapshot(const Model& model, const double* x, const Bounds& bounds,
                                   Lowest lowest, float reach, Test eligible) {
    Nearest best = nobody();
    auto consider = [&](int j) {
        const double* centre = row_of(model.centres, j, model.features);
        best = nearer(best, {distance(x, centre, model.features), j});
        reach = fminf(reach, in_radii(model, best.distance));
    };
    if (lowest.column < 0 || !bounds.allows(lowest.low, reach)) return best;
    consider(lowest.column);
    if (bounds.allows(lowest.runner_up, reach)) {
        auto survives = [&](int j) {
            return (j != lowest.column) & eligible(j) & bounds.within(j, reach);
        };
        for_each_survivor(0, model.size, survives, consider);
    }
    return best;
}

DEVICE Nearest nearest_core(const Model& model, const Batch& batch, const Screen& screen, int t,
                            float reach) {
    const Bounds bounds(screen, t);
    auto core = [&](int j) { return model.core[j]; };
    const Lowest lowest = lowest_column(bounds, model.size, core);
    return nearest_in_snapshot(model, sample(model, batch, t), bounds, lowest, reach, core);
}

// Whether D < q, in the snapshot.
DEVICE bool inside(const Model& model, Nearest best) {
    return best.micro >= 0 && best.distance < squared_radius(model, model.spreads[best.micro]);
}

KERNEL predict(Model model, Batch batch, Screen screen, int* micro) {
    const int t = warp_number();
    if (t >= batch.rows) return;
    const Nearest best = nearest_core(model, batch, screen, t, 1);
    if (lane() == 0) micro[t] = inside(model, best) ? best.micro : -1;
}

KERNEL score(Model model, Batch batch, Screen screen, double* scores) {
    const int t = warp_number();
    if (t >= batch.rows) return;
    const Nearest best = nearest_core(model, batch, screen, t, infinity());
    if (lane() != 0) return;
    const double q = best.micro < 0 ? 1 : squared_radius(model, model.spreads[best.micro]);
    scores[t] = -sqrt(best.distance / q);
}
