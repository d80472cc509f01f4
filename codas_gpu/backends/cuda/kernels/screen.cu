// The screen: sketches of points, and the lower bound on a distance that their product gives.
//
// A point p becomes a = (p − origin)/r, pulled in to length 2⁵⁰ if it is longer. That is a
// projection onto a ball, so it only shortens distances, and no float32 below overflows. Its sketch
// ã is `scale` times a float16 direction of length 1024, so every point has all of float16's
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

DEVICE const double* point_at(const Screen& screen, const Points& points, int at) {
    return row_of(points.values, points.chosen ? points.chosen[at] : at, screen.features);
}

// The origin is the median of a few of the points, so it is near them whatever the outliers are.
// One thread per feature.
KERNEL choose_origin(Screen screen, Points points) {
    constexpr int FEW = 7;
    const long long at = thread_number();
    if (at >= screen.features) return;
    double values[FEW];
#pragma unroll
    for (int a = 0; a < FEW; a++) {
        values[a] = point_at(screen, points, points.count * (2LL * a + 1) / (2 * FEW))[at];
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

DEVICE void sketch(const Screen& screen, const double* point, Half* direction, float* scale,
                   float* norm) {
    const double* origin = screen.origin;
    const double length = sqrt(distance(point, origin, screen.features));
    const double radii = length / screen.radius;
    const double factor = radii < 0x1p-30 ? 0 : DIRECTION_LENGTH / length;
    double sum = 0;
    for_each_coordinate(
        screen.features, [&](int at) { return (point[at] - origin[at]) * factor; },
        [&](int at, double value) { sum += square(narrow((float)value, direction + at)); });
    for (int at = screen.features + lane(); at < screen.width; at += LANES) direction[at] = 0;
    sum = lane_sum(sum);
    if (lane() == 0) {
        const float size = (float)(fmin(fmax(radii, 0x1p-30), 0x1p50) / DIRECTION_LENGTH);
        *scale = size;
        *norm = (float)(sum * square(size) * (1 - (double)screen.product_error));
    }
}

DEVICE void sketch_row(const Screen& screen, const double* point, int row) {
    Half* direction = row_of(screen.row_directions, row, screen.width);
    sketch(screen, point, direction, screen.row_scales + row, screen.row_norms + row);
}

DEVICE void sketch_column(const Screen& screen, const double* point, int j) {
    Half* direction = row_of(screen.column_directions, j, screen.width);
    sketch(screen, point, direction, screen.column_scales + j, screen.column_norms + j);
}

// One warp per point, here and below.
KERNEL sketch_rows(Screen screen, Points points) {
    const int row = warp_number();
    if (row < points.count) sketch_row(screen, point_at(screen, points, row), row);
}

KERNEL sketch_columns(Screen screen, Points points) {
    const int j = warp_number();
    if (j < points.count) sketch_column(screen, point_at(screen, points, j), j);
}

// The lower bounds on the distances from one row to the columns.
struct Bounds {
    const float* products;
    const float* scales;
    const float* norms;
    float twice_scale, norm, blur;

    DEVICE Bounds(const Screen& screen, int row)
        : products(row_of(screen.products, row, screen.stride)),
          scales(screen.column_scales),
          norms(screen.column_norms),
          twice_scale(2 * screen.row_scales[row]),
          norm(screen.row_norms[row]),
          blur(twice_scale * (float)DIRECTION_LENGTH * screen.sketch_error + 0x1p-20f) {}

    DEVICE float low(int j) const {
        return norm + norms[j] - twice_scale * scales[j] * products[j];
    }

    // False only if the points are more than `reach` apart, by (1) and (2). What the factor has
    // beyond 1 + β covers the rounding of D and of every reach and drift, and the 2⁻²⁰ in `blur`
    // covers all underflow. Nothing is NaN, and an overflow gives true.
    DEVICE bool allows(float low, float reach) const {
        const float most = (1 + 0x1p-10f) * (reach + blur);
        return low <= most * most;
    }

    DEVICE bool within(int j, float reach) const { return allows(low(j), reach); }
};

DEVICE float in_radii(double D, double radius) { return (float)(sqrt(D) / radius); }
