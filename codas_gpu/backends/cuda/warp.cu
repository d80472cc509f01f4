// The warp as a unit of work, and the exact squared distance D. All lanes of a warp take the same
// path through every function that shuffles or votes.

#define KERNEL extern "C" __global__ void
#define DEVICE __device__ __forceinline__

constexpr int LANES = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

DEVICE int lane() { return threadIdx.x % LANES; }
DEVICE long long thread_number() { return (long long)blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE int warp_number() { return blockIdx.x * (blockDim.x / LANES) + threadIdx.x / LANES; }
DEVICE float infinity() { return __uint_as_float(0x7f800000u); }

template <class T>
DEVICE T* row_of(T* matrix, int row, int width) {
    return matrix + (long long)row * width;
}

// Lane 0 adds in the order of the rules. Addition commutes, so every lane gets the same bits.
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

// Here and elsewhere only the target is `__restrict__`. A source that was too could be read through
// the read-only cache, which does not see what the same kernel wrote.
DEVICE void copy_row(double* __restrict__ to, const double* from, int features) {
#pragma unroll 4
    for (int at = lane(); at < features; at += LANES) to[at] = from[at];
}

// The lanes test an index each, and then the whole warp visits those that survive. They test 32
// each between votes, so that many loads are in flight.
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
