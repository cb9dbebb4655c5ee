// Prints the GFLOPS of multiply-adds on registers, over THREADS threads: the machine's peak.
// speed.py builds this for the machine that it runs on.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 12 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif
enum { ROUNDS = 4000000, TRIES = 30, MOST_THREADS = 1024 };

typedef float vec __attribute__((vector_size(LANES * sizeof(float))));

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void *multiply(void *result) {
    volatile float unknown = 1e-9f;
    vec sums[CHAINS], factor = unknown - (vec){0};
    for (int i = 0; i < CHAINS; i++) sums[i] = unknown - (vec){0};
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++) sums[i] += sums[i] * factor;
    }
    for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];
    for (int i = 0; i < LANES; i++) *(float *)result += sums[0][i];
    return NULL;
}

int main(int argc, char **argv) {
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1 || count > MOST_THREADS) {
        fprintf(stderr, "usage: peak THREADS\n");
        return 2;
    }
    static pthread_t threads[MOST_THREADS];
    static float results[MOST_THREADS];
    double best = 0;
    for (int try = 0; try < TRIES; try++) {
        double start = seconds();
        for (long i = 0; i < count; i++)
            if (pthread_create(&threads[i], NULL, multiply, &results[i])) return 1;
        for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
        double rate = 2.0 * LANES * CHAINS * ROUNDS * (double)count / (seconds() - start) * 1e-9;
        if (rate > best) best = rate;
    }
    printf("%.0f\n", best);
    return 0;
}
