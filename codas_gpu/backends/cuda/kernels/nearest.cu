// Step 1 on the snapshot, for the first guesses and for prediction. One warp per sample.

DEVICE const double* sample(const Model& model, const Batch& batch, int t) {
    return row_of(batch.samples, t, model.features);
}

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

// The nearest eligible centre of the snapshot. If none is within `reach`, the result may be any.
template <class Test>
DEVICE Nearest nearest_in_snapshot(const Model& model, const double* x, const Bounds& bounds,
                                   Lowest lowest, float reach, Test eligible) {
    Nearest best = nobody();
    auto consider = [&](int j) {
        const double* centre = row_of(model.centres, j, model.features);
        best = nearer(best, {distance(x, centre, model.features), j});
        reach = fminf(reach, in_radii(best.distance, model.radius));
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

// Whether D < q, in the snapshot.
DEVICE bool inside(const Model& model, Nearest best) {
    return best.micro >= 0 && best.distance < squared_radius(model, model.spreads[best.micro]);
}

// Unless `anywhere`, a sample outside its nearest core micro-cluster gets -1. The answer for row
// `t` goes to place `first + t`.
KERNEL nearest_core(Model model, Batch batch, Screen screen, Answers answers, int first,
                    int anywhere) {
    const int t = warp_number();
    if (t >= batch.rows) return;
    const Bounds bounds(screen, t);
    auto core = [&](int j) { return model.core[j]; };
    const Lowest lowest = lowest_column(bounds, model.size, core);
    const double* x = sample(model, batch, t);
    Nearest best = nearest_in_snapshot(model, x, bounds, lowest, anywhere ? infinity() : 1, core);
    if (lane() != 0) return;
    if (!anywhere && !inside(model, best)) best = nobody();
    const double q = best.micro < 0 ? 1 : squared_radius(model, model.spreads[best.micro]);
    answers.micro[first + t] = best.micro;
    answers.ratios[first + t] = best.distance / q;
}
