// The part of CUDA C++ that the kernels use, for g++. It is included ahead of their source, which
// is not changed. Whatever is missing here fails to compile.
#pragma once

#include <math.h>

#include <type_traits>
#include <utility>

#include "runtime.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static __attribute__((section("shared_memory")))

// The scheduler sets these before it resumes a thread, so to each thread they are constant.
extern "C" const Index threadIdx, blockIdx, blockDim, gridDim;

#define UNCHECKED __attribute__((no_sanitize("thread"), noinline))
#define AT_LINE int line = __builtin_LINE()
#ifdef __SANITIZE_THREAD__
#define CHECK_ATOMIC(at) check_access((void*)at, sizeof *at, ATOMIC, __builtin_return_address(0))
#else
#define CHECK_ATOMIC(at)
#endif

inline void __syncthreads(AT_LINE) { meet_block(false, line); }
inline int __syncthreads_or(int vote, AT_LINE) { return meet_block(vote != 0, line); }
inline void __syncwarp(AT_LINE) { meet_warp(~0u, 0, line, true); }

template <class T>
UNCHECKED T __shfl_sync(unsigned mask, T value, int source, AT_LINE) {
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    __builtin_memcpy(&value, meet_warp(mask, bits, line, false) + (source & 31), sizeof value);
    return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip, AT_LINE) {
    return __shfl_sync(mask, value, threadIdx.x % 32 ^ flip, line);
}

UNCHECKED inline unsigned __ballot_sync(unsigned mask, int vote, AT_LINE) {
    const uint64_t* votes = meet_warp(mask, vote != 0, line, false);
    unsigned result = 0;
    for (int lane = 0; lane < 32; lane++) result |= unsigned(votes[lane]) << lane;
    return result;
}

UNCHECKED inline unsigned __match_any_sync(unsigned mask, int value, AT_LINE) {
    const uint64_t* values = meet_warp(mask, unsigned(value), line, false);
    unsigned result = 0;
    for (int at = 0; at < 32; at++) result |= unsigned(values[at] == unsigned(value)) << at;
    return result;
}

// A load past the first-level cache. It may meet other threads' atomics, but no plain write.
UNCHECKED inline int __ldcg(const int* at) {
    CHECK_ATOMIC(at);
    return *at;
}

template <class T>
UNCHECKED T exchange_atomically(T* at, T (*next)(T, T, T), T a, T b = 0) {
    CHECK_ATOMIC(at);
    const T old = *at;
    *at = next(old, a, b);
    return old;
}

template <class T>
T atomicAdd(T* at, T value) {
    return exchange_atomically<T>(at, [](T old, T more, T) { return old + more; }, value);
}

template <class T>
T atomicMin(T* at, T value) {
    return exchange_atomically<T>(at, [](T old, T low, T) { return low < old ? low : old; }, value);
}

template <class T>
T atomicMax(T* at, T value) {
    return exchange_atomically<T>(at, [](T old, T top, T) { return top > old ? top : old; }, value);
}

template <class T>
T atomicCAS(T* at, T expected, T value) {
    auto next = [](T old, T expected, T value) { return old == expected ? value : old; };
    return exchange_atomically<T>(at, next, expected, value);
}

template <class T>
T min(T a, T b) {
    return b < a ? b : a;
}

template <class T>
T max(T a, T b) {
    return a < b ? b : a;
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }

// A kernel's signature: for each parameter a pointer mark, a NumPy kind and a size, and then zeros.
struct Parameter {
    int is_pointer, kind, size;
};

template <class T>
constexpr Parameter describe() {
    using Value = std::remove_cv_t<std::remove_pointer_t<T>>;
    const char kind = std::is_class_v<Value> ? 'V' : std::is_floating_point_v<Value> ? 'f' : 'i';
    return {std::is_pointer_v<T>, kind, sizeof(Value)};
}

template <class... Parameters>
const Parameter* signature(void (*)(Parameters...)) {
    static constexpr Parameter parameters[] = {describe<Parameters>()..., {}};
    return parameters;
}

template <class... Parameters, size_t... at>
UNCHECKED void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<at...>) {
    kernel(*static_cast<Parameters*>(arguments[at])...);
}

template <class... Parameters>
void call(void (*kernel)(Parameters...), void** arguments) {
    call(kernel, arguments, std::index_sequence_for<Parameters...>());
}

#define EXPORT(kernel)                                                             \
    extern "C" const Parameter* signature_##kernel() { return signature(kernel); } \
    extern "C" void call_##kernel(void** arguments) { call(kernel, arguments); }
