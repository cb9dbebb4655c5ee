// Prints the GB/s that THREADS threads reach in reading and writing back three arrays that are too
// large for any cache, as an Adam update does. No update of a large model can be faster.
//
//     cc -O3 -march=native -pthread bench/bandwidth.c -o bandwidth && ./bandwidth 2
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ARRAYS = 3, FLOATS = 100000000, TRIES = 9, MOST_THREADS = 1024 };

typedef struct {
    pthread_t thread;
    float *arrays;  // The thread's shares of the arrays follow one another.
    size_t count;
} share;

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void *update(void *context) {
    const share *own = context;
    size_t count = own->count;
    float *restrict x = own->arrays, *restrict y = x + count, *restrict z = y + count;
    for (size_t i = 0; i < count; i++) {
        x[i] += 1;
        y[i] += 1;
        z[i] += 1;
    }
    return NULL;
}

int main(int argc, char **argv) {
    long threads = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (threads < 1 || threads > MOST_THREADS) {
        fprintf(stderr, "usage: bandwidth THREADS\n");
        return 2;
    }
    static share shares[MOST_THREADS];
    size_t count = FLOATS / (size_t)threads;
    for (long i = 0; i < threads; i++) {
        shares[i] = (share){.arrays = calloc(ARRAYS * count, sizeof(float)), .count = count};
        if (!shares[i].arrays) return 1;
    }
    double best = 0, bytes = 2.0 * ARRAYS * sizeof(float) * (double)count * (double)threads;
    for (int try = 0; try < TRIES; try++) {
        double start = seconds();
        for (long i = 0; i < threads; i++)
            if (pthread_create(&shares[i].thread, NULL, update, &shares[i])) return 1;
        for (long i = 0; i < threads; i++) pthread_join(shares[i].thread, NULL);
        double rate = bytes / (seconds() - start) * 1e-9;
        if (rate > best) best = rate;
    }
    printf("%.0f\n", best);
    return 0;
}
