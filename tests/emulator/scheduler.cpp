// Runs a kernel with a fiber for each CUDA thread. Blocks run one at a time, and blocks and threads
// in seeded random order. A thread runs until it waits for others, or ends.

#include <stdio.h>
#include <ucontext.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "runtime.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

extern "C" {
Index threadIdx, blockIdx, blockDim, gridDim;
}
Moment now;
const char* stack_start;

namespace {

constexpr int MOST_THREADS = 1024;

// A point at which threads wait for each other.
struct Meeting {
    int arrived;
    int line;
    int held;  // how many times
};

struct Warp {
    Meeting meeting;
    uint32_t fences;
    uint64_t values[2][32];  // by turns: a lane may reach the next meeting before all have left
};

struct Context {
    void* registers[5];
};

alignas(64) char stacks[MOST_THREADS][STACK_BYTES];
Context contexts[MOST_THREADS], launcher;
Warp warps[MOST_THREADS / 32];
Meeting barrier;
bool votes[2];
int ready[MOST_THREADS], n_ready, n_running, n_fibers;
uint64_t random_state;

void (*kernel)(void**);
void** arguments;
char failure[256];
void* failed_at;

// The compiler's own jumps save a few registers, where swapcontext makes a system call. `noipa`
// keeps it from assuming that anything is unchanged after one.
__attribute__((noipa, noreturn)) void jump(Context& to) { __builtin_longjmp(to.registers, 1); }

__attribute__((noipa)) void switch_context(Context& from, Context& to) {
    if (!__builtin_setjmp(from.registers)) jump(to);
}

// Makes a random ready thread the running one. With none left, the launcher goes on.
Context& next_context() {
    if (n_ready == 0) return launcher;
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    int& chosen = ready[(random_state >> 32) * n_ready >> 32];
    threadIdx.x = now.thread = chosen;
    chosen = ready[--n_ready];
    now.fences = warps[now.thread / 32].fences;
    stack_start = stacks[now.thread];
    return contexts[now.thread];
}

void yield() {
    Context& mine = contexts[now.thread];
    switch_context(mine, next_context());
}

void wake(int first, int count) {
    std::iota(ready + n_ready, ready + n_ready + count, first);
    n_ready += count;
}

// Returns whether this thread is the last of `count` to arrive.
bool arrive(Meeting& meeting, int count, int line) {
    if (meeting.arrived && meeting.line != line) fail("threads wait at different lines");
    meeting.line = line;
    if (++meeting.arrived < count) return false;
    meeting.arrived = 0;
    meeting.held++;
    return true;
}

// A fiber parks itself at once, and then runs the kernel each time that it is woken.
void fiber() {
    switch_context(contexts[n_fibers], launcher);
    while (true) {
        kernel(arguments);
        n_running--;
        yield();
    }
}

void make_fibers(int count) {
    for (; n_fibers < count; n_fibers++) {
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack.ss_sp = stacks[n_fibers];
        context.uc_stack.ss_size = STACK_BYTES;
        makecontext(&context, fiber, 0);
        if (!__builtin_setjmp(launcher.registers)) setcontext(&context);
    }
}

void run_block(unsigned block) {
    blockIdx.x = block;
    now.block++;
    barrier = {};
    votes[0] = false;
    for (Warp& warp : warps) warp.meeting = {};
    start_block();
    n_ready = 0;
    n_running = blockDim.x;
    wake(0, blockDim.x);
    switch_context(launcher, next_context());
    if (n_running && !failure[0]) {
        snprintf(failure, sizeof failure, "block %u: deadlock, as threads wait for others that "
                 "ended or wait elsewhere", block);
    }
}

// The CPU flushes float64 subnormals along with float32's, and a GPU does not, so it is a choice.
struct Flushing {
#ifdef __x86_64__
    const unsigned before = _mm_getcsr();
    explicit Flushing(bool on) { _mm_setcsr(on ? before | 0x8040 : before); }
    ~Flushing() { _mm_setcsr(before); }
#else
    explicit Flushing(bool) {}
#endif
};

}  // namespace

void fail(const char* message, void* instruction) {
    snprintf(failure, sizeof failure, "block %u, thread %u: %s", blockIdx.x, threadIdx.x, message);
    failed_at = instruction;
    jump(launcher);
}

bool meet_block(bool vote, int line) {
    const int turn = barrier.held % 2;
    votes[turn] |= vote;
    if (arrive(barrier, blockDim.x, line)) {
        votes[1 - turn] = false;
        now.barriers++;
        wake(0, blockDim.x);
    }
    yield();
    return votes[turn];
}

const uint64_t* meet_warp(unsigned mask, uint64_t value, int line, bool fence) {
    if (mask != ~0u) fail("only whole warps are emulated");
    Warp& warp = warps[now.thread / 32];
    uint64_t* values = warp.values[warp.meeting.held % 2];
    values[now.thread % 32] = value;
    if (arrive(warp.meeting, 32, line)) {
        warp.fences += fence;
        wake(now.thread / 32 * 32, 32);
    }
    yield();
    return values;
}

// Returns what went wrong, or null. `instruction` is then the one at fault, or null.
extern "C" __attribute__((visibility("default"))) const char* launch(
    void (*call)(void**), void** values, unsigned blocks, unsigned threads, const Region* regions,
    int n_regions, unsigned seed, bool flush, void** instruction) {
    kernel = call;
    arguments = values;
    gridDim.x = blocks;
    blockDim.x = threads;
    random_state = seed;
    failure[0] = 0;
    failed_at = nullptr;
    make_fibers(threads);
    start_checking(regions, n_regions);

    std::vector<unsigned> order(blocks);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), std::minstd_rand(seed + 1));
    const Flushing flushing(flush);
    for (unsigned block : order) {
        run_block(block);
        if (failure[0]) {
            n_fibers = 0;  // they are stuck in the kernel
            *instruction = failed_at;
            return failure;
        }
    }
    return nullptr;
}
