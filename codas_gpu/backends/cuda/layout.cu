// What the host passes to the kernels. structs.py reads these declarations, so each member stands
// on its own line.
//
// Throughout, `t` is a row of the batch, and `i` and `j` are micro-clusters. The model's come
// first, and those that the batch founds follow, in order. Reaches and drifts are in radii.

typedef unsigned short Half;  // the bits of a float16

// The micro-clusters as they were before the batch: the snapshot. Only keep.cu changes them.
struct Model {
    double* centres;
    long long* counts;
    double* spreads;
    bool* core;
    int* clusters;  // the oldest member of each one's cluster, or itself if it is not core
    int* parents;   // a disjoint-set forest, of which `clusters` holds the roots
    int size;
    int features;
    long long min_samples;
    double radius;
    double squared_radius;
    double link;
    double squared_reach;
    double alpha;
};

// What the host needs to know after a round.
struct Status {
    int first_change;   // the first row whose guess was wrong, or `rows`
    int first_surplus;  // the first row that founds beyond the batch's room, or `rows`
    int founders;       // within the room
    int chains;
    int placed;         // the rows in all chains
    int largest_drift;  // of the model's centres; the bits of a float, which order as it does
};

struct Batch {
    const double* samples;
    const long long* weights;  // null where all are 1
    int rows;
    int room;  // the most micro-clusters that it may found
    Status* status;
    // For each row. A guess names a new micro-cluster by `size` plus its founder's row, which
    // keeps its meaning when other guesses change.
    int* guesses;
    int* micro;         // the guess as an index, or -1 where it names no founder with room
    int* founded;       // the micro-clusters that earlier rows found
    double* distances;  // D to the guess, as it was just before the row
    int* founders;      // for each new micro-cluster, its row
};

// For each row, the state of its micro-cluster just after it.
struct Log {
    double* centres;
    long long* counts;
    double* spreads;
    bool* core;
    bool* joining;  // core, and has just moved or become so
    float* drifts;  // from the snapshot, which for a new micro-cluster is its founder
};

// A chain is the rows of one micro-cluster, in order.
struct Chains {
    // For each micro-cluster.
    int* lengths;
    int* starts;    // in `rows`
    int* numbers;   // of its chain, if it has one
    int* latest;    // the sequential commit's last row for it, or -1
    float* drifts;  // the largest in its chain
    // For each chain.
    int* owners;
    // For each row.
    int* places;
    int* unordered;
    int* rows;
};

// Sketches of rows (samples) and of columns (centres), and their products. See screen.cu.
struct Screen {
    double* origin;
    Half* row_directions;
    float* row_units;
    float* row_norms;
    Half* column_directions;
    float* column_units;
    float* column_norms;
    float* products;
    int* lowest;        // for each row, the model's column with the least bound
    float* runners_up;  // and the least bound among the others
    int width;          // of a direction
    int stride;         // of a row of products
    float product_error;
    float sketch_error;
};

struct Joins {
    int* sides;     // for each micro-cluster, its cluster, or -1 if it is never core in the batch
    bool* watched;  // for each chain, whether another cluster may come within reach
    int* triples;   // (t, i, j), in no order
    int* count;     // may exceed the capacity
    int capacity;
};
