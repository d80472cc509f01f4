// Widening, checking and scaling the samples, with the same results as on the host.

// CuPy compiles with float32 subnormals flushed to zero, so those are read from their bits.
DEVICE double widened(float value) {
    const unsigned bits = __float_as_uint(value);
    if (bits & 0x7f800000u) return value;
    const double magnitude = (double)(bits & 0x007fffffu) * 0x1p-149;
    return bits >> 31 ? -magnitude : magnitude;
}

// These kernels stride over the values, so the host chooses how many each thread takes.
DEVICE long long grid_threads() { return (long long)gridDim.x * blockDim.x; }

KERNEL widen(const float* values, long long size, double* __restrict__ out) {
#pragma unroll 4
    for (long long at = thread_number(); at < size; at += grid_threads()) {
        out[at] = widened(values[at]);
    }
}

// Lowers `first`, which starts at `size`, to the first value that is NaN or beyond ±largest.
template <class T>
DEVICE void find_bad(const T* values, long long size, double largest, long long* first) {
    long long mine = size;
#pragma unroll 4
    for (long long at = thread_number(); at < size; at += grid_threads()) {
        if (!(fabs((double)values[at]) <= largest)) mine = min(mine, at);
    }
    if (mine < size) atomicMin(first, mine);
}

KERNEL find_bad_float32(const float* values, long long size, double largest, long long* first) {
    find_bad(values, size, largest, first);
}

KERNEL find_bad_float64(const double* values, long long size, double largest, long long* first) {
    find_bad(values, size, largest, first);
}

// One warp per row.
KERNEL scale_unit(const double* samples, int rows, int features, double* out) {
    const int t = warp_number();
    if (t >= rows) return;
    const double* x = row_of(samples, t, features);
    double sum = 0;
    for (int at = lane(); at < features; at += LANES) sum += square(x[at]);
    const double length = sqrt(lane_sum(sum));
    for (int at = lane(); at < features; at += LANES) {
        row_of(out, t, features)[at] = length == 0 ? x[at] : x[at] / length;
    }
}

// One warp per row.
KERNEL scale_standard(const double* samples, int rows, int features, const double* mean,
                      const double* deviation, double* out) {
    const int t = warp_number();
    if (t >= rows) return;
    const double* x = row_of(samples, t, features);
    for (int at = lane(); at < features; at += LANES) {
        row_of(out, t, features)[at] = (x[at] - mean[at]) / deviation[at];
    }
}
