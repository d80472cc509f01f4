// What the kernels, the scheduler and the checker need of each other.
#pragma once

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

struct Index {
    unsigned x;  // the kernels use no other dimension
};

// Waits for the whole block, and says whether any thread voted.
bool meet_block(bool vote, int line);

// Waits for the whole warp, and gives each lane's value. Only a fence orders memory accesses.
const uint64_t* meet_warp(unsigned mask, uint64_t value, int line, bool fence);

// Ends the launch with a message about the running thread, and the instruction at fault if known.
[[noreturn]] void fail(const char* message, void* instruction = nullptr);

// The running thread, and how far its block and its warp have come.
struct Moment {
    uint32_t block;  // numbered from 1 across all launches
    uint32_t barriers;
    uint32_t fences;
    uint16_t thread;
};
extern Moment now;
extern const char* stack_start;  // of the running thread
constexpr size_t STACK_BYTES = 32 * 1024 + 192;  // the odd part spreads the stacks over the cache

// One allocation. memory.py fills these in.
struct Region {
    char* start;
    size_t bytes;
    size_t item_bytes;
    bool* written;          // for each item
    struct History* items;  // for each item
};

enum Access { READ, WRITE, ATOMIC };
void start_checking(const Region* regions, int count);
void start_block();
void check_access(void* address, size_t bytes, Access access, void* instruction);

#pragma GCC visibility pop
