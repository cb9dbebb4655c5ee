// The cost model predicts published timings that it was not fitted to.
//
// With the argument --counts, this program prints the counts of the rows that the model is fitted
// to, for bench/fit_cost.py.
#include "ane_train/base/memory.h"
#include "tests/mil/hardware/timed_programs.h"
#include "tests/support/support.h"

// These are the table's first columns.
enum { ID, USE, CHIP, MACOS, ROUTE, PROGRAM, WEIGHTS, STATISTIC, MILLISECONDS, COLUMNS };
enum { MOST_ROWS = 256 };

typedef struct {
    char *table;  // The cells point into this text.
    const char *cells[MOST_ROWS][COLUMNS];
    size_t count;
} timings;

static void read_timings(const char *use, timings *out) {
    out->table = read_file(shared_path("ane/timings.tsv"), NULL);
    out->count = 0;
    for (char *rest = out->table, *line; (line = strsep(&rest, "\n")) && *line;) {
        assert_true(out->count < MOST_ROWS);
        const char **row = out->cells[out->count];
        for (int i = 0; i < COLUMNS; i++) row[i] = strsep(&line, "\t");
        assert_non_null(row[MILLISECONDS]);
        out->count += strcmp(row[USE], use) == 0;
    }
}

// An A18 Pro is of one generation with the M4.
static size_t chip_of(const char *const *row) {
    return ane_cost_chip_of(strcmp(row[CHIP], "A18 Pro") == 0 ? "M4" : row[CHIP]);
}

// Times from the e5rt route include copying the ports in and out.
static double copied_bytes(const char *const *row, const ane_cost_counts *counts) {
    return strcmp(row[ROUTE], "e5rt") == 0 ? counts->port_bytes : 0;
}

static double published_seconds(const char *const *row) {
    return strtod(row[MILLISECONDS], NULL) / 1000;
}

// Gives the larger of the estimate and the published time, over the smaller.
static double factor_of_error(const char *const *row) {
    ane_cost_counts counts = count_described_program(row[PROGRAM]);
    double estimate = ane_cost_evaluation_seconds(chip_of(row), &counts) +
                      ane_cost_copy_seconds(copied_bytes(row, &counts));
    return fmax(estimate / published_seconds(row), published_seconds(row) / estimate);
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void estimates_are_near_the_held_out_timings(void **state) {
    (void)state;
    static timings rows;
    read_timings("test", &rows);
    assert_true(rows.count >= 40);
    double factors[MOST_ROWS];
    for (size_t i = 0; i < rows.count; i++) factors[i] = factor_of_error(rows.cells[i]);
    free(rows.table);
    qsort(factors, rows.count, sizeof *factors, ascending);
    double median = (factors[(rows.count - 1) / 2] + factors[rows.count / 2]) / 2;
    double nine_in_ten = factors[(9 * rows.count + 9) / 10 - 1];
    print_message("%zu rows: median factor %.2f, nine in ten within %.2f, worst %.2f\n", rows.count,
                  median, nine_in_ten, factors[rows.count - 1]);
    assert_between(median, 1, 1.4);
    assert_between(nine_in_ten, 1, 2.5);
}

static void print_counts(void) {
    static timings rows;
    read_timings("fit", &rows);
    printf("chip\tseconds\tports\toperations\tengine_bytes\tcopied_bytes\n");
    for (size_t i = 0; i < rows.count; i++) {
        const char *const *row = rows.cells[i];
        ane_cost_counts counts = count_described_program(row[PROGRAM]);
        printf("%s\t%g\t%zu\t%.0f\t%.0f\t%.0f\n", ane_cost_chip_name(chip_of(row)),
               published_seconds(row), counts.ports, counts.operations,
               counts.port_bytes + counts.weight_bytes + counts.traffic_bytes,
               copied_bytes(row, &counts));
    }
    free(rows.table);
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--counts") == 0) {
        print_counts();
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(estimates_are_near_the_held_out_timings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
