// Commit by chains: guess, then group, fold and verify until no guess changes.
//
// If the guesses of all rows before `t` are right, so are their log entries, and then `verify`
// gives row `t` what the rules give it. By induction every row before the first change is final,
// and the row that changed is right in the next round.

// The guess is what the snapshot would do with the sample. One warp per row.
KERNEL guess(Model model, Batch batch, Screen screen) {
    const int t = warp_number();
    if (t >= batch.rows) return;
    const Bounds bounds(screen, t);
    auto any = [](int) { return true; };
    const Lowest lowest = lowest_column(bounds, model.size, any);
    const double* x = sample(model, batch, t);
    const Nearest best = nearest_in_snapshot(model, x, bounds, lowest, 1, any);
    if (lane() != 0) return;
    batch.guesses[t] = inside(model, best) ? best.micro : model.size + t;
    screen.lowest[t] = lowest.column;
    screen.runners_up[t] = lowest.runner_up;
}

// Step 1 and the test of step 2, on the logged states. One warp per row, from row `first` on:
// those before it are final.
//
// A rival matters only if it is within the radius, and no farther than the best so far. Its
// snapshot is then within that reach plus its drift, by the triangle inequality.
KERNEL verify(Model model, Batch batch, Log log, Chains chains, Screen screen, int first) {
    const int t = first + warp_number();
    if (t >= batch.rows) return;
    const int guess = batch.guesses[t], own = guess == model.size + t ? -1 : batch.micro[t];
    const Bounds bounds(screen, t);
    Nearest best = own < 0 ? nobody() : Nearest{log.distances[t], own};
    float reach = fminf(1, in_radii(best.distance, model.radius));

    auto survives = [&](int j) { return (j != own) & bounds.within(j, reach + chains.drifts[j]); };
    auto consider = [&](int j) {
        const Micro rival = state_before(model, log, chains, j, t);
        if (!bounds.within(j, reach + drift_of(log, rival))) return;
        const double* centre = centre_of(model, log, j, rival);
        best = nearer(best, {distance(sample(model, batch, t), centre, model.features), j});
        reach = fminf(reach, in_radii(best.distance, model.radius));
    };
    // If the runner-up is out of reach, so are all but the lowest, and the row is not read again.
    const int lowest = screen.lowest[t];
    if (bounds.allows(screen.runners_up[t], reach + __int_as_float(batch.status->largest_drift))) {
        for_each_survivor(0, model.size, survives, consider);
    } else if (lowest >= 0 && survives(lowest)) {
        consider(lowest);
    }
    for_each_survivor(model.size, model.size + batch.founded[t], survives, consider);

    __syncwarp();  // every lane has read the guess
    if (lane() != 0) return;
    int verdict = model.size + t;
    if (best.micro >= 0) {
        const double spread = state_before(model, log, chains, best.micro, t).spread;
        if (best.distance < squared_radius(model, spread)) {
            verdict = name_of(model, batch, best.micro);
        }
    }
    if (verdict == guess) return;
    batch.guesses[t] = verdict;
    atomicMin(&batch.status->first_change, t);
}
