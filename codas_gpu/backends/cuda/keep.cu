// Makes the final rows of a batch part of the model. Nothing else writes to it.

// Each micro-cluster takes its last logged state within the first `rows` rows. A warp to a row.
KERNEL keep(Model model, Batch batch, Log log, Chains chains, int rows) {
    const int t = warp_number();
    if (t >= rows) return;
    const int j = batch.micro[t];
    if (entry_before(chains, j, rows) != t) return;
    const Micro micro = state_at(model, log, j, t);
    copy_row(row_of(model.centres, j, model.features), micro.centre, model.features);
    if (lane() != 0) return;
    model.counts[j] = micro.count;
    model.spreads[j] = micro.spread;
    model.core[j] = micro.core;
    if (j >= model.size) model.clusters[j] = model.parents[j] = j;
}

// A thread to a join. A root is only ever put under an older micro-cluster, so no cycle forms.
KERNEL unite(Model model, Joins joins) {
    if (thread_number() >= *joins.count) return;
    const int* triple = row_of(joins.triples, thread_number(), 3);
    int a = model.clusters[triple[1]], b = model.clusters[triple[2]];
    while (a != b) {
        const int younger = max(a, b), older = min(a, b);
        const int parent = atomicCAS(model.parents + younger, younger, older);
        a = parent == younger ? older : parent;
        b = older;
    }
}

// A thread to a micro-cluster.
KERNEL find_roots(Model model) {
    if (thread_number() >= model.size) return;
    int root = model.clusters[thread_number()];
    while (model.parents[root] != root) root = model.parents[root];
    model.clusters[thread_number()] = root;
}
