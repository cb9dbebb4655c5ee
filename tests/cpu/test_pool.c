// The thread pool, and how many threads it starts.
#include <fenv.h>
#include <float.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "ane_train/base/clock.h"
#include "ane_train/base/file.h"
#include "ane_train/base/pool.h"
#include "ane_train/base/pool_cores.h"
#include "tests/support/support.h"

enum { THREADS = 7 };

typedef struct {
    int runs[THREADS], threads[THREADS];
} tally;

static void count(void *context, int thread, int threads) {
    tally *t = context;
    t->runs[thread]++;
    t->threads[thread] = threads;
}

static void each_share_runs_once_whether_workers_spin_or_sleep(void **state) {
    (void)state;
    ane_pool *pool;
    assert_ok(ane_pool_create(THREADS, &pool));
    assert_int_equal(ane_pool_threads(pool), THREADS);
    for (int round = 0; round < 2000; round++) {
        tally t = {0};
        int asked = 1 + round % (THREADS + 2), threads = ANE_MIN(asked, THREADS);
        ane_pool_run_on(pool, asked, count, &t);
        for (int i = 0; i < THREADS; i++) {
            assert_int_equal(t.runs[i], i < threads);
            assert_int_equal(t.threads[i], i < threads ? threads : 0);
        }
        if (round % 200 == 0) ane_sleep(0.003);
    }
    ane_pool_free(pool);
}

typedef struct {
    atomic_bool started;
    pthread_t threads[2];
    float products[2], sums[2];
} meeting;

// The caller's share lasts until the other has started, so a worker must have taken that one.
static void meet(void *context, int thread, int threads) {
    (void)threads;
    meeting *m = context;
    if (thread == 1) atomic_store(&m->started, true);
    while (!atomic_load(&m->started)) ane_sleep(1e-4);
    if (thread == 1) ane_sleep(0.005);  // Long enough for the caller to fall asleep.
    volatile float least = FLT_MIN, one = 1;
    m->products[thread] = least / 4;
    m->sums[thread] = one + 1e-10f;
    m->threads[thread] = pthread_self();
}

static void tasks_have_their_own_float_mode_and_the_callers_comes_back(void **state) {
    (void)state;
    ane_pool *pool;
    assert_int_equal(fesetround(FE_UPWARD), 0);
    assert_ok(ane_pool_create(2, &pool));
    ane_sleep(0.005);
    meeting m = {0};
    ane_pool_run(pool, meet, &m);
    volatile float least = FLT_MIN, one = 1;
    volatile float matmul = least / 4, sum = one + 1e-10f;
    fesetround(FE_TONEAREST);
    assert_true(matmul > 0 && sum > 1);
    assert_false(pthread_equal(m.threads[0], m.threads[1]));
#if defined(__x86_64__) || defined(__aarch64__)
    for (int i = 0; i < 2; i++) assert_true(m.products[i] == 0 && m.sums[i] == 1);
#endif
    ane_pool_free(pool);
}

static void idle_workers_use_no_processor_time(void **state) {
    (void)state;
    ane_pool *pool;
    assert_ok(ane_pool_create(3, &pool));
    ane_pool_run(pool, count, &(tally){0});
    clock_t before = clock();
    ane_sleep(0.2);
    assert_true(clock() - before < CLOCKS_PER_SEC / 20);
    ane_pool_free(pool);
}

static void thread_counts_are_checked(void **state) {
    (void)state;
    ane_pool *pool;
    assert_fails(ane_pool_create(-1, &pool), ANE_E_ARGUMENT, "not -1");
    assert_fails(ane_pool_create(100000, &pool), ANE_E_ARGUMENT, "not 100000");
    assert_ok(ane_pool_create(0, &pool));
    assert_int_equal(ane_pool_threads(pool), ane_usable_cores());
    ane_pool_free(pool);
}

static void the_default_follows_the_affinity(void **state) {
    (void)state;
#ifdef __linux__
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    assert_between(ane_usable_cores(), 1, CPU_COUNT(&all));
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    int cores = ane_usable_cores();
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
    assert_int_equal(cores, 1);
#else
    skip();
#endif
}

static const char *const *mac_settings;  // Names and values take turns, and NULL ends the list.

static bool read_mac_setting(const char *name, void *value, size_t size) {
    for (const char *const *at = mac_settings; *at; at += 2) {
        if (strcmp(at[0], name) != 0) continue;
        if (strstr(name, ".name"))
            snprintf(value, size, "%s", at[1]);
        else
            *(int *)value = (int)strtol(at[1], NULL, 10);
        return true;
    }
    return false;
}

static int cores_of_mac(const char *first_name, const char *second_name) {
    const char *const settings[] = {"hw.physicalcpu",
                                    "15",
                                    first_name ? "hw.nperflevels" : NULL,
                                    "2",
                                    "hw.perflevel0.physicalcpu",
                                    "5",
                                    "hw.perflevel1.physicalcpu",
                                    "10",
                                    "hw.perflevel0.name",
                                    first_name,
                                    second_name ? "hw.perflevel1.name" : NULL,
                                    second_name,
                                    NULL};
    mac_settings = settings;
    int cores = ane_apple_performance_cores(read_mac_setting);
    mac_settings = NULL;
    return cores;
}

static void a_mac_uses_all_but_its_efficiency_cores(void **state) {
    (void)state;
    assert_int_equal(cores_of_mac("Performance", "Efficiency"), 5);
    assert_int_equal(cores_of_mac("Super", "Performance"), 15);
    assert_int_equal(cores_of_mac("Performance", NULL), 5);
    assert_int_equal(cores_of_mac(NULL, NULL), 15);
}

static int quota_with(const char *membership) {
    write_text(temp_path("membership"), membership);
    return ane_quota_cores(temp_path("membership"), temp_path("groups"));
}

static void the_default_follows_a_quota(void **state) {
    (void)state;
    assert_ok(ane_folder_create(temp_path("groups/outer/inner")));
    write_text(temp_path("groups/outer/inner/cpu.max"), "max 100000\n");
    assert_int_equal(quota_with("0::/outer/inner\n"), INT_MAX);
    write_text(temp_path("groups/outer/cpu.max"), "350000 100000\n");
    assert_int_equal(quota_with("0::/outer/inner\n"), 3);
    write_text(temp_path("groups/outer/inner/cpu.max"), "20000 100000\n");
    assert_int_equal(quota_with("0::/outer/inner\n"), 1);

    // In a container, version 1 names a group whose files are at the top.
    assert_ok(ane_folder_create(temp_path("groups/cpu,cpuacct")));
    write_text(temp_path("groups/cpu,cpuacct/cpu.cfs_period_us"), "50000\n");
    write_text(temp_path("groups/cpu,cpuacct/cpu.cfs_quota_us"), "-1\n");
    assert_int_equal(quota_with("5:memory:/box\n4:cpu,cpuacct:/box\n"), INT_MAX);
    write_text(temp_path("groups/cpu,cpuacct/cpu.cfs_quota_us"), "100000\n");
    assert_int_equal(quota_with("5:memory:/box\n4:cpu,cpuacct:/box\n"), 2);

    assert_int_equal(quota_with("nonsense\n:\n"), INT_MAX);
    assert_int_equal(ane_quota_cores(temp_path("absent"), temp_path("groups")), INT_MAX);
}

static int64_t memory_limit_with(const char *membership) {
    write_text(temp_path("membership"), membership);
    return ane_cgroup_memory_limit(temp_path("membership"), temp_path("groups"));
}

static void the_memory_limit_is_the_least_of_a_group_and_its_parents(void **state) {
    (void)state;
    assert_ok(ane_folder_create(temp_path("groups/parent/child")));
    write_text(temp_path("groups/parent/child/memory.max"), "max\n");
    assert_int_equal(memory_limit_with("0::/parent/child\n"), INT64_MAX);
    write_text(temp_path("groups/parent/memory.max"), "8589934592\n");
    assert_int_equal(memory_limit_with("0::/parent/child\n"), 8589934592);
    write_text(temp_path("groups/parent/child/memory.max"), "9000000000\n");
    assert_int_equal(memory_limit_with("0::/parent/child\n"), 8589934592);

    assert_ok(ane_folder_create(temp_path("groups/memory")));
    write_text(temp_path("groups/memory/memory.limit_in_bytes"), "4096\n");
    assert_int_equal(memory_limit_with("5:memory:/box\n4:cpu,cpuacct:/box\n"), 4096);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_share_runs_once_whether_workers_spin_or_sleep),
        cmocka_unit_test(tasks_have_their_own_float_mode_and_the_callers_comes_back),
        cmocka_unit_test(idle_workers_use_no_processor_time),
        cmocka_unit_test(thread_counts_are_checked),
        cmocka_unit_test(the_default_follows_the_affinity),
        cmocka_unit_test(the_default_follows_a_quota),
        cmocka_unit_test(a_mac_uses_all_but_its_efficiency_cores),
        cmocka_unit_test(the_memory_limit_is_the_least_of_a_group_and_its_parents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
