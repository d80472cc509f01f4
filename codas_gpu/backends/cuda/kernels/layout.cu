// The structs that the host passes to the kernels. source.py parses these declarations, so each
// member stands on its own line.
//
// Throughout, `t` is a row of the batch, and `i` and `j` are micro-clusters. The model's come
// first, and those that the batch founds follow, in order. Reaches and drifts are in radii.

typedef unsigned short Half;  // the bits of a float16

// The micro-clusters as they were before the batch: the snapshot. apply_batch.cu updates them.
struct Model {
    double* centres;
    long long* counts;
    double* spreads;
    bool* core;
    int* parents;            // the clusters, as the disjoint sets of forest.cu
    long long* settled_ids;  // the id of its cluster if the host said that is settled, or else -1
    int size;
    int features;
    long long min_samples;
    double radius;
    double squared_radius;
    double link;
    double squared_reach;
    double alpha;
};

// What the host reads back after a round.
struct Status {
    int first_change;   // the first row whose guess was wrong, or `rows`
    int first_surplus;  // the first row that founds beyond the batch's room, or `rows`
    int founders;       // within the room
    int chains;
    int placed;         // the rows in all chains
    int longest_fold;   // the most steps that one warp took
    int largest_drift;  // of the model's centres, as the bits of a float, which order as it does
};

struct Batch {
    const double* samples;
    long long* weights;
    bool weighted;  // otherwise all weights are 1, and `weights` is not read
    int rows;
    int room;   // the most micro-clusters that it may found
    int round;  // from 0
    Status* status;
    // For each row. A guess is a *name*: the index of one of the model's micro-clusters, or `size`
    // plus the row that founds a new one. Unlike an index, that stays valid as founders change.
    int* guesses;
    int* micro;     // the guess as an index, or -1 if its founder no longer founds or has no room
    int* founded;   // how many micro-clusters earlier rows found
    int* founders;  // for each new micro-cluster, its row
};

// For each row, the state of its micro-cluster just after it.
struct Log {
    int* names;         // the guess that the entry was made for, or -1 if there is no entry
    double* distances;  // D to the centre just before the row; infinite for a founder
    long long* counts;
    double* spreads;
    bool* core;
    bool* joining;     // core, and has just moved or become so
    int* centre_rows;  // the last row so far that founded or moved the centre, or -1
    // Written only for rows that found or move a centre.
    double* centres;
    float* drifts;  // the distance from the snapshot, which for a new micro-cluster is its founder
};

// A chain is the rows of one micro-cluster, in order. A piece is its part of one warp's 32 rows.
struct Chains {
    // For each micro-cluster.
    int* lengths;
    int* pieces;    // how many
    int* starts;    // in `rows` and in `leaders`
    int* numbers;   // of its chain, if it has one
    int* latest;    // the sequential commit's last row for it, or -1
    float* drifts;  // the largest in its chain
    // For each name.
    int* first_changes;  // the first row that entered or left the chain since the last round
    // For each chain.
    int* owners;  // its micro-cluster
    // For each row.
    int* masks;    // the lanes of its piece
    int* places;   // for the first row of a piece, its place among the chain's; otherwise -1
    int* leaders;  // chain by chain, the first rows of the pieces, in no order
    int* rows;     // chain by chain, in order
};

// Some rows of a matrix, to be sketched.
struct Points {
    const double* values;
    const int* chosen;  // null for the leading rows
    int count;
};

// Sketches of rows (such as samples) and of columns (centres), and their products. See screen.cu.
struct Screen {
    double* origin;
    Half* row_directions;
    float* row_scales;
    float* row_norms;
    Half* column_directions;
    float* column_scales;
    float* column_norms;
    float* products;
    int* lowest;        // for each row, the model's column with the least bound
    float* runners_up;  // and the least bound among the others
    int features;
    int width;      // of a direction: the features, padded
    int stride;     // of a row of products
    double radius;  // the unit of length
    float product_error;
    float sketch_error;
};

struct Joins {
    int* sides;     // for each micro-cluster, its set, or NEVER_CORE
    bool* watched;  // for each chain, whether another set may come within reach
    int* triples;   // (t, i, j), in no order
    int* count;     // may exceed the capacity
    int capacity;
};

// For each sample, its nearest core micro-cluster and D/q.
struct Answers {
    int* micro;
    double* ratios;
};

// The search for connected components. Each array is indexed by position in `members`.
struct Graph {
    int* members;
    long long* together;  // two with the same value, other than -1, join at twice the squared reach
    int* parents;
    int* oldest;  // the result
    int size;
    double link;
    double squared_reach;
};

// The search for each query's `count` nearest points with D below `cutoff`.
struct Ranking {
    double* points;
    double* queries;
    long long* who;
    double* squares;
    int size;  // of `points`
    int count;
    double cutoff;
};
