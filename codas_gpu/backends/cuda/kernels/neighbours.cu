// Each query's nearest points by the exact D, for tuning. The screen's rows are the queries, and
// its columns are the points. One warp per query.

// A value that at least `count` of the row's bounds do not exceed, or infinity. Each lane finds a
// value that holds for its share of `count` among its own columns.
DEVICE float promising_bound(const Bounds& bounds, int columns, int count) {
    float bar = -infinity();
    for (int found = 0; found < count; found += LANES) {
        float next = infinity();
#pragma unroll 4
        for (int j = lane(); j < columns; j += LANES) {
            const float low = bounds.low(j);
            next = fminf(next, low > bar ? low : infinity());
        }
        bar = next;
    }
    for (int half = LANES / 2; half > 0; half /= 2) {
        bar = fmaxf(bar, __shfl_xor_sync(ALL_LANES, bar, half));
    }
    return bar;
}

// Inserts point `j` in a sorted list, if it belongs there. A tie goes to the earlier point.
DEVICE void insert(long long* who, double* squares, int count, int j, double D) {
    auto precedes = [&](int at) { return D < squares[at] || (D == squares[at] && j < who[at]); };
    int at = count - 1;
    if (!precedes(at)) return;
    for (; at > 0 && precedes(at - 1); at--) {
        who[at] = who[at - 1];
        squares[at] = squares[at - 1];
    }
    who[at] = j;
    squares[at] = D;
}

// The points with the lowest bounds are measured first, so that the list's last distance rules out
// nearly all the others, in whatever order they stand. Lane 0 alone keeps the list.
KERNEL rank_neighbours(Screen screen, Ranking ranking, int rows) {
    const int t = warp_number(), count = ranking.count, features = screen.features;
    if (t >= rows) return;
    const double* query = row_of(ranking.queries, t, features);
    long long* who = row_of(ranking.who, t, count);
    double* squares = row_of(ranking.squares, t, count);
    for (int at = 0; lane() == 0 && at < count; at++) {
        who[at] = -1;
        squares[at] = ranking.cutoff;
    }
    const Bounds bounds(screen, t);
    float reach = in_radii(ranking.cutoff, screen.radius);

    auto consider = [&](int j) {
        if (!bounds.within(j, reach)) return;  // the reach may have shrunk since `j` was tested
        const double D = distance(query, row_of(ranking.points, j, features), features);
        if (lane() == 0) {
            insert(who, squares, count, j, D);
            reach = in_radii(squares[count - 1], screen.radius);
        }
        reach = __shfl_sync(ALL_LANES, reach, 0);
    };
    const float bar = promising_bound(bounds, ranking.size, count);
    for (int pass = 0; pass < 2; pass++) {
        auto survives = [&](int j) {
            return ((bounds.low(j) <= bar) == (pass == 0)) & bounds.within(j, reach);
        };
        for_each_survivor(0, ranking.size, survives, consider);
    }
}
