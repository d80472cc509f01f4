// Checks every memory access of a kernel: for bounds, type, unwritten values and races.
//
// The kernels are compiled with -fsanitize=thread, which calls a hook before each access, and are
// linked with these hooks in place of ThreadSanitizer's.

#include <string.h>

#include <algorithm>
#include <vector>

#include "runtime.h"

struct Visit {
    uint32_t block, barriers, fences;
    uint16_t thread;
    bool atomic;
};

// An item's last write, and two reads: the latest, and one that was not ordered before it.
struct History {
    Visit write, reads[2];
};
static_assert(sizeof(History) == 48, "memory.py allocates these");

// The linker marks the section that cuda.h puts `__shared__` variables in.
extern char __start_shared_memory[] __attribute__((visibility("hidden")));
extern char __stop_shared_memory[] __attribute__((visibility("hidden")));

namespace {

char never_empty __attribute__((section("shared_memory"), used));

std::vector<Region> regions;  // by address
std::vector<char> shared_written;
std::vector<History> shared_items;
uint32_t first_block;  // of this launch; all earlier accesses are complete

bool holds(const void* start, size_t bytes, const void* address, size_t size) {
    const size_t offset = (const char*)address - (const char*)start;
    return offset < bytes && offset + size <= bytes;
}

const Region* region_of(const void* address, size_t bytes, void* instruction) {
    static unsigned recent[1024];  // an instruction mostly stays with one region
    unsigned& at = recent[(size_t)instruction % 1024];
    auto fits = [&] {
        return at < regions.size() && holds(regions[at].start, regions[at].bytes, address, bytes);
    };
    if (fits()) return &regions[at];
    auto before = [&](const Region& region) { return region.start <= address; };
    at = std::partition_point(regions.begin(), regions.end(), before) - regions.begin() - 1;
    return fits() ? &regions[at] : nullptr;
}

// Whether nothing orders an earlier visit before the running thread's.
bool races(const Visit& visit, bool atomic) {
    if (visit.block < first_block || (visit.atomic && atomic)) return false;
    if (visit.block != now.block) return true;
    if (visit.thread == now.thread || visit.barriers != now.barriers) return false;
    return visit.thread / 32 != now.thread / 32 || visit.fences == now.fences;
}

void check_item(History& item, bool& written, Access access, void* instruction) {
    const bool atomic = access == ATOMIC;
    if (races(item.write, atomic)) fail("race with a write", instruction);
    if (access != WRITE && !written) fail("read of a value that was never written", instruction);
    const Visit visit = {now.block, now.barriers, now.fences, now.thread, atomic};
    if (access == READ) {
        item.reads[races(item.reads[0], false)] = visit;
        return;
    }
    for (const Visit& read : item.reads) {
        if (races(read, atomic)) fail("race with a read", instruction);
    }
    item.write = visit;
    written = true;
}

}  // namespace

void start_checking(const Region* allocations, int count) {
    const size_t bytes = __stop_shared_memory - __start_shared_memory;
    shared_written.resize(bytes);
    shared_items.resize(bytes);
    regions.assign(allocations, allocations + count);
    regions.push_back(
        {__start_shared_memory, bytes, 1, (bool*)shared_written.data(), shared_items.data()});
    std::sort(regions.begin(), regions.end(), [](auto& a, auto& b) { return a.start < b.start; });
    first_block = now.block + 1;
}

void start_block() {
    std::fill(shared_written.begin(), shared_written.end(), false);
    std::fill(shared_items.begin(), shared_items.end(), History{});
}

void check_access(void* address, size_t bytes, Access access, void* instruction) {
    if (holds(stack_start, STACK_BYTES, address, bytes)) return;
    const Region* region = region_of(address, bytes, instruction);
    if (!region) fail("access out of bounds", instruction);
    const size_t offset = (char*)address - region->start;
    if ((offset | bytes) & (region->item_bytes - 1)) fail("access to part of a value", instruction);
    const int shift = __builtin_ctzl(region->item_bytes);
    for (size_t at = offset >> shift; at < (offset + bytes) >> shift; at++) {
        check_item(region->items[at], region->written[at], access, instruction);
    }
}

#define CALLER __builtin_return_address(0)
#define HOOKS(bytes)                                                        \
    void __tsan_read##bytes(void* at) { check_access(at, bytes, READ, CALLER); } \
    void __tsan_write##bytes(void* at) { check_access(at, bytes, WRITE, CALLER); }

#pragma GCC visibility push(hidden)
extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(void* at, size_t bytes) { check_access(at, bytes, READ, CALLER); }
void __tsan_write_range(void* at, size_t bytes) { check_access(at, bytes, WRITE, CALLER); }
void __tsan_init() {}
void __ubsan_handle_out_of_bounds(void*, void*) { fail("array index out of bounds", CALLER); }
}
#pragma GCC visibility pop
