// Makes the first `rows` rows of a batch part of the model. It is a single launch, so a failure
// leaves the model with all of them or none.
//
// One thread per join unites two sets. One warp per row copies the row's logged state to the model,
// if that is the last state of its micro-cluster.
KERNEL apply_batch(Model model, Batch batch, Log log, Chains chains, Joins joins, int rows) {
    if (thread_number() < *joins.count) {
        const int* triple = row_of(joins.triples, thread_number(), 3);
        unite(model.parents, triple[1], triple[2]);
    }
    const int t = warp_number();
    if (t >= rows) return;
    const int j = batch.micro[t];
    if (entry_before(chains, j, rows) != t) return;
    const Micro micro = state_at(model, log, j, t);
    if (micro.centre_row >= 0) {
        const double* centre = centre_of(model, log, j, micro);
        copy_row(row_of(model.centres, j, model.features), centre, model.features);
    }
    if (lane() != 0) return;
    model.counts[j] = micro.count;
    model.spreads[j] = micro.spread;
    model.core[j] = micro.core;
}
