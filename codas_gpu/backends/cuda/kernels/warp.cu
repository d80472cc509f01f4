// The warp as a unit of work, and the exact squared distance D. All lanes of a warp take the same
// path through every function that shuffles or votes.

#define KERNEL extern "C" __global__ void
#define DEVICE __device__ __forceinline__

constexpr int LANES = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

DEVICE int lane() { return threadIdx.x % LANES; }
DEVICE long long thread_number() { return (long long)blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE int warp_number() { return blockIdx.x * (blockDim.x / LANES) + threadIdx.x / LANES; }
DEVICE unsigned earlier_lanes() { return (1u << lane()) - 1; }
DEVICE float infinity() { return __uint_as_float(0x7f800000u); }

template <class T>
DEVICE T* row_of(T* matrix, int row, int width) {
    return matrix + (long long)row * width;
}

// Raises a maximum that many threads share. Most values are lower, and those skip the atomic.
DEVICE void raise_to(int* maximum, int value) {
    if (value > __ldcg(maximum)) atomicMax(maximum, value);
}

// The sum over the warp. Lane 0 adds in the order that the rules prescribe for D, and as addition
// commutes, every lane gets the same bits.
template <class T>
DEVICE T lane_sum(T value) {
    for (int half = LANES / 2; half > 0; half /= 2) {
        value += __shfl_xor_sync(ALL_LANES, value, half);
    }
    return value;
}

DEVICE double square(double value) { return value * value; }

DEVICE double distance(const double* a, const double* b, int features) {
    double sum = 0;
#pragma unroll 4
    for (int at = lane(); at < features; at += LANES) sum += square(a[at] - b[at]);
    return lane_sum(sum);
}

// Calls store(at, load(at)) for each coordinate, always in the same lane. The compiler will not
// move a load ahead of a store, so this issues a few loads first, and their latencies overlap.
template <class Load, class Store>
DEVICE void for_each_coordinate(int features, Load load, Store store) {
    constexpr int FEW = 4;
    int at = lane();
    for (; at + (FEW - 1) * LANES < features; at += FEW * LANES) {
        double values[FEW];
#pragma unroll
        for (int step = 0; step < FEW; step++) values[step] = load(at + step * LANES);
#pragma unroll
        for (int step = 0; step < FEW; step++) store(at + step * LANES, values[step]);
    }
#pragma unroll 1
    for (; at < features; at += LANES) store(at, load(at));
}

DEVICE void copy_row(double* to, const double* from, int features) {
    for_each_coordinate(
        features, [&](int at) { return from[at]; }, [&](int at, double value) { to[at] = value; });
}

// The whole warp visits each index in [first, stop) that passes a test, in no particular order.
// Each lane tests up to 32 indices before the visits begin, so that many loads are in flight.
template <class Test, class Visit>
DEVICE void for_each_survivor(int first, int stop, Test survives, Visit visit) {
    while (first < stop) {
        const int span = min(stop - first, 32 * LANES);
        unsigned mine = 0;
#pragma unroll 4
        for (int at = lane(); at < span; at += LANES) {
            mine |= (unsigned)survives(first + at) << (at / LANES);
        }
        while (const unsigned lanes = __ballot_sync(ALL_LANES, mine != 0)) {
            const int source = __ffs(lanes) - 1;
            const int step = __shfl_sync(ALL_LANES, __ffs(mine) - 1, source);
            if (lane() == source) mine &= mine - 1;
            visit(first + step * LANES + source);
        }
        first += span;
    }
}
