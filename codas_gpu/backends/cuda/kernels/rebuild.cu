// Halvings and rebuilds: the connected components of the core centres, and removing micro-clusters.

constexpr float ROOT_OF_TWO = 1.4142136f;

// Unites each of `rows` members, from `first` on, with the older members within its reach. Those
// members are the screen's rows, and all members are its columns. One warp per row.
KERNEL connect(Model model, Screen screen, Graph graph, int first, int rows) {
    if (warp_number() >= rows) return;
    const int a = first + warp_number();
    const long long cluster = graph.together[a];
    const Bounds bounds(screen, warp_number());
    auto centre = [&](int b) { return row_of(model.centres, graph.members[b], model.features); };
    auto together = [&](int b) { return (cluster >= 0) & (graph.together[b] == cluster); };
    auto apart = [&](int b) { return root_of(graph.parents, a) != root_of(graph.parents, b); };

    auto survives = [&](int b) {
        return bounds.within(b, (float)graph.link * (together(b) ? ROOT_OF_TWO : 1)) && apart(b);
    };
    auto consider = [&](int b) {
        // Other warps unite sets meanwhile, so one lane decides for all.
        if (!__shfl_sync(ALL_LANES, (int)(lane() == 0 && apart(b)), 0)) return;
        const double limit = (together(b) ? 2 : 1) * graph.squared_reach;
        const double D = distance(centre(a), centre(b), model.features);
        if (lane() == 0 && D < limit) unite(graph.parents, a, b);
    };
    for_each_survivor(0, a, survives, consider);
}

// One thread per member.
KERNEL find_oldest(Graph graph) {
    const long long a = thread_number();
    if (a < graph.size) graph.oldest[a] = root_of(graph.parents, a);
}

// Copies the centres and spreads of the `kept` micro-clusters to a new model. One warp for each.
KERNEL gather_kept(Model old_model, Model new_model, const int* kept) {
    const int i = warp_number(), features = old_model.features;
    if (i >= new_model.size) return;
    const double* centre = row_of(old_model.centres, kept[i], features);
    copy_row(row_of(new_model.centres, i, features), centre, features);
    if (lane() == 0) new_model.spreads[i] = old_model.spreads[kept[i]];
}
