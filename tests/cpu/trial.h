// Running one graph on the CPU backend in two ways, and comparing all that comes out.
#pragma once

#include "ane_train/cpu/plan.h"
#include "tests/support/support.h"

enum { MOST_FEEDS = 4 };

// A graph, its backward pass, and seeded inputs.
typedef struct {
    ane_graph *graph;
    ane_pass *pass;
    ane_rows feeds[MOST_FEEDS];
    void *data[MOST_FEEDS];
    const void **rows[MOST_FEEDS];
    ane_executor_inputs inputs;
} problem;

typedef struct {
    ane_element element;  // Of the inputs that are not indices.
    float density;        // Their share of nonzeros.
    int missing_rows;
    const char *watch;  // A tensor whose value and gradient are results too, or NULL.
    uint64_t seed;
} problem_options;

// Takes over `graph`.
problem problem_create(ane_graph *graph, problem_options options);
void problem_free(problem *p);

typedef struct {
    ane_isa isa;
    bool fuse, arrange;
    int threads;  // Every step is divided among them, however small.
    double blas_from;
    bool alone;   // The caller runs what was planned for all the threads.
    bool skewed;  // The threads take very unequal portions.
} way;

#define PLAIN_WAY ((way){.isa = ANE_ISA_PORTABLE, .threads = 1})

typedef struct {
    const problem *problem;
    ane_store *store;
    ane_pool *pool;
    ane_executor *executor;
    void *plan;
    bool skewed;
} trial;

trial trial_create(const problem *p, way how);
void trial_free(trial *t);
// Returns whether it overflowed. An update is SGD with momentum.
bool trial_run(trial *t, ane_gradient_use use, float seed);
// A plane of a parameter in PyTorch's layout. The caller frees it.
float *trial_read(const trial *t, size_t parameter, ane_store_array plane);
// How many of the plan's steps are of this kind.
size_t trial_count_steps(const trial *t, ane_kernel_kind kind);

// The results, the weights and their momentum agree, and the gradients if `gradients`.
void assert_trials_agree(const trial *actual, const trial *expected, bool gradients,
                         double tolerance, const char *what);
// Replaces gradients, adds to them and updates, in both ways.
void assert_ways_agree(const problem *p, way actual, way expected, double tolerance,
                       const char *what);

// A classifier of `sample`s, whose first dimension is ANE_BATCH, from a model spec.
ane_graph *classifier(const char *spec, int batch, ane_shape sample, int classes);
