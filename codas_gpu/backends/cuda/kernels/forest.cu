// Disjoint sets that many threads search and unite at once.
//
// A parent is always older than its child, so no cycle forms and a set's root is its oldest member.
// A parent is only ever replaced by an ancestor, so reading a stale one does no harm. The compiler
// may move `__ldcg` ahead of a plain store, so a kernel must not search entries that it has set.

// The root of the one set that holds all settled clusters. It has no entry in `parents`.
constexpr int SETTLED = -1;

// Halves the path on the way up.
DEVICE int root_of(int* parents, int i) {
    while (i != SETTLED) {
        const int parent = __ldcg(parents + i);
        if (parent == i || parent == SETTLED) return parent;
        const int grandparent = __ldcg(parents + parent);
        if (grandparent == parent) return parent;
        atomicMin(parents + i, grandparent);
        i = grandparent;
    }
    return SETTLED;
}

DEVICE void unite(int* parents, int a, int b) {
    while ((a = root_of(parents, a)) != (b = root_of(parents, b))) {
        const int younger = max(a, b), older = min(a, b);
        a = atomicCAS(parents + younger, younger, older);
        if (a == younger) return;
        b = older;  // another thread gave `younger` the parent `a` first
    }
}
