// The screen: sketches of points, and the lower bound on a distance that their product gives.
//
// A point p becomes a = (p − origin)/r, pulled in to length 2⁵⁰ if it is longer. That is a
// projection onto a ball, so it only shortens distances, and no float32 below overflows. Its sketch
// ã is `unit` times a float16 direction of length 1024, so every point has all of float16's
// precision, whatever its size.
//
// Sketching. Rounding moves a coordinate by 2⁻¹¹ of itself. Coordinates below 2⁻¹⁴ are set to zero,
// which in 65,536 features moves a direction by 2⁻¹⁶ of its length, and a point within 2⁻³⁰ of the
// origin is put there. So |ã − a| ≤ β|a| + 2⁻³⁰, with β = `sketch_error`. As |b| ≤ |a| + |a − b|,
//
//     |ã − b̃| ≤ (1 + β)|a − b| + 2β|a| + 2⁻²⁹.                                               (1)
//
// The product. It errs by at most ε|ã||b̃|, with ε = `product_error`, which also covers the float32
// steps in `low`. As 2|ã||b̃| ≤ |ã|² + |b̃|², and each `norm` is (1 − ε) of the true one,
//
//     low = norm(ã) + norm(b̃) − 2·product ≤ |ã − b̃|².                                        (2)

constexpr double DIRECTION_LENGTH = 1024;

// The origin is the median of a few of the samples, so it is near them whatever the outliers are.
// A thread to a feature.
KERNEL choose_origin(Model model, Batch batch, Screen screen) {
    constexpr int FEW = 7;
    const long long at = thread_number();
    if (at >= model.features) return;
    double values[FEW];
#pragma unroll
    for (int a = 0; a < FEW; a++) {
        values[a] = row_of(batch.samples, batch.rows * (2 * a + 1) / (2 * FEW), model.features)[at];
    }
#pragma unroll
    for (int a = 0; a < FEW; a++) {
        int below = 0;
#pragma unroll
        for (int b = 0; b < FEW; b++) {
            below += values[b] < values[a] || (values[b] == values[a] && b < a);
        }
        if (below == FEW / 2) screen.origin[at] = values[a];
    }
}

// Rounds to float16, of which it writes the bits and returns the value. |value| is at most 1024.
DEVICE float narrow(float value, Half* out) {
    const unsigned bits = (__float_as_uint(value) + 0x1000u) & 0xffffe000u;
    const int magnitude = (int)((bits & 0x7fffffffu) >> 13) - ((127 - 15) << 10);
    const bool normal = magnitude >= 1 << 10;
    *out = normal ? (Half)((bits >> 31 << 15) | magnitude) : (Half)0;
    return normal ? __uint_as_float(bits) : 0.0f;
}

DEVICE void sketch(const Model& model, const Screen& screen, const double* point, Half* direction,
                   float* unit, float* norm) {
    const double* origin = screen.origin;
    const double length = sqrt(distance(point, origin, model.features));
    const double radii = length / model.radius;
    const double factor = radii < 0x1p-30 ? 0 : DIRECTION_LENGTH / length;
    double sum = 0;
    for_each_coordinate(
        model.features, [&](int at) { return (point[at] - origin[at]) * factor; },
        [&](int at, double value) { sum += square(narrow((float)value, direction + at)); });
    for (int at = model.features + lane(); at < screen.width; at += LANES) direction[at] = 0;
    sum = lane_sum(sum);
    if (lane() == 0) {
        const float size = (float)(fmin(fmax(radii, 0x1p-30), 0x1p50) / DIRECTION_LENGTH);
        *unit = size;
        *norm = (float)(sum * square(size) * (1 - (double)screen.product_error));
    }
}

DEVICE void sketch_row(const Model& model, const Screen& screen, const double* point, int row) {
    Half* direction = row_of(screen.row_directions, row, screen.width);
    sketch(model, screen, point, direction, screen.row_units + row, screen.row_norms + row);
}

DEVICE void sketch_column(const Model& model, const Screen& screen, const double* point, int j) {
    Half* direction = row_of(screen.column_directions, j, screen.width);
    sketch(model, screen, point, direction, screen.column_units + j, screen.column_norms + j);
}

DEVICE const double* sample(const Model& model, const Batch& batch, int t) {
    return row_of(batch.samples, t, model.features);
}

// The centre that `j` was sketched at, and that its drift is measured from.
DEVICE const double* snapshot(const Model& model, const Batch& batch, int j) {
    if (j < model.size) return row_of(model.centres, j, model.features);
    return sample(model, batch, batch.founders[j - model.size]);
}

// These take a warp to a point.
KERNEL sketch_samples(Model model, Batch batch, Screen screen) {
    const int t = warp_number();
    if (t < batch.rows) sketch_row(model, screen, sample(model, batch, t), t);
}

KERNEL sketch_centres(Model model, Batch batch, Screen screen) {
    const int j = warp_number();
    if (j < model.size) sketch_column(model, screen, snapshot(model, batch, j), j);
}

KERNEL sketch_founders(Model model, Batch batch, Screen screen) {
    if (warp_number() >= batch.status->founders) return;
    const int j = model.size + warp_number();
    sketch_column(model, screen, snapshot(model, batch, j), j);
}

// One row's bounds.
struct Bounds {
    const float* products;
    const float* units;
    const float* norms;
    float twice_unit, norm, blur;

    DEVICE Bounds(const Screen& screen, int row)
        : products(row_of(screen.products, row, screen.stride)),
          units(screen.column_units),
          norms(screen.column_norms),
          twice_unit(2 * screen.row_units[row]),
          norm(screen.row_norms[row]),
          blur(twice_unit * (float)DIRECTION_LENGTH * screen.sketch_error + 0x1p-20f) {}

    DEVICE float low(int j) const { return norm + norms[j] - twice_unit * units[j] * products[j]; }

    // False only if the points are more than `reach` apart, by (1) and (2). What the factor has
    // beyond 1 + β covers the rounding of D and of every reach and drift, and the 2⁻²⁰ in `blur`
    // covers all underflow. Nothing is NaN, and an overflow gives true.
    DEVICE bool allows(float low, float reach) const {
        const float most = (1 + 0x1p-10f) * (reach + blur);
        return low <= most * most;
    }

    DEVICE bool within(int j, float reach) const { return allows(low(j), reach); }
};

DEVICE float in_radii(const Model& model, double distance) {
    return (float)(sqrt(distance) / model.radius);
}
