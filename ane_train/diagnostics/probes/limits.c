// Probes of the system's cache, and of its limits on compiling and loading.
#include "ane_train/diagnostics/probes/probe.h"

enum {
    CACHED_SERIAL = 1000,  // No other probe makes this program.
    UPDATES = 48,
    CYCLES = 300,
    MAX_LOADED = 256,
    MAX_WAITS = 40,
    SMALL_POOL = 64,  // A pool of fewer programs than this counts as small.
};

static const double WAIT_SECONDS = 0.25, SLOW_RELEASE = 1.5;

void ane_probe_cache_fill(ane_probe *probe) {
    ane_probe_trial trial = ane_probe_trial_numbered(probe, CACHED_SERIAL);
    trial.keep_compiled = true;
    ane_probe_check(probe, "a program to keep", &trial, ANE_PROBE_REQUIRED);
}

// Runs and unloads the trial. Returns false if it had to be compiled.
static bool check_hit(ane_probe *probe, const char *label, ane_probe_trial *trial) {
    ane_probe_outcome outcome =
        ane_probe_record(probe, label, ane_probe_trial_run(probe, trial), ANE_PROBE_REQUIRED);
    bool hit = outcome > ANE_PROBE_WRONG || trial->program->was_cached;
    if (!hit) {
        ane_probe_summarize(probe, "%s: compiled again", label);
        probe->passed = false;
    }
    ane_probe_trial_unload(probe, trial);
    return hit;
}

void ane_probe_cache(ane_probe *probe) {
    if (probe->simulated) {
        ane_probe_summarize(probe, "the simulator keeps nothing between processes");
        return;
    }
    ane_probe_trial trial = ane_probe_trial_numbered(probe, CACHED_SERIAL);
    trial.keep_compiled = true;
    bool across = check_hit(probe, "a program from another process", &trial);
    trial.keep_compiled = false;
    if (!check_hit(probe, "the same after an unload", &trial) && !across)
        ane_probe_name_quirk(probe, "no-cache");
    ane_probe_outcome outcome = ane_probe_trial_run(probe, &trial);
    ane_probe_record(probe, "the same after a purge", outcome, ANE_PROBE_REQUIRED);
    if (trial.program && trial.program->was_cached)
        ane_probe_summarize(probe, "a purge has no effect");
    ane_probe_trial_free(probe, &trial);
}

// Runs up to `count` different programs, and returns how many ran before the first failure.
static size_t run_series(ane_probe *probe, const char *label, size_t count, bool with_weights,
                         ane_probe_outcome *last) {
    size_t done = 0;
    for (; done < count; done++) {
        ane_probe_trial trial = with_weights ? ane_probe_trial_conv(probe, 32, 64, done + 1)
                                             : ane_probe_trial_numbered(probe, done);
        *last = ane_probe_trial_run(probe, &trial);
        bool ran = ane_probe_outcome_ran(*last);
        if (!ran || done + 1 == count) ane_probe_record(probe, label, *last, ANE_PROBE_REQUIRED);
        ane_probe_trial_free(probe, &trial);
        if (!ran) break;
    }
    ane_probe_set_number(probe, probe->details, "programs", (double)done);
    ane_probe_summarize(probe, "%zu of %zu ran", done, count);
    return done;
}

static ane_probe_outcome check_another_structure(ane_probe *probe) {
    ane_probe_trial trial = ane_probe_trial_doubling(probe, ANE_PROBE_PLANES(96, 64));
    return ane_probe_check(probe, "another program after it", &trial, ANE_PROBE_REQUIRED);
}

void ane_probe_updates(ane_probe *probe) {
    ane_probe_outcome last;
    size_t done = run_series(probe, "a changed blob", UPDATES, true, &last);
    if (done && last == ANE_PROBE_NOT_COMPILED &&
        ane_probe_outcome_ran(check_another_structure(probe)))
        ane_probe_name_quirk(probe, "value-dependent-compile");
}

void ane_probe_cycles(ane_probe *probe) {
    ane_probe_outcome last;
    size_t done = run_series(probe, "compile, run and unload", CYCLES, false, &last);
    if (done && last == ANE_PROBE_NOT_COMPILED &&
        check_another_structure(probe) == ANE_PROBE_NOT_COMPILED)
        ane_probe_name_quirk(probe, "compile-cap");
}

void ane_probe_recovery(ane_probe *probe) {
    ane_probe_trial bad = ane_probe_trial_start(probe, NULL),
                    good = ane_probe_trial_numbered(probe, 0);
    ane_probe_write_input(&bad.builder, "i00", ANE_PROBE_PLANES(32, 64));
    ane_probe_write_binary(&bad.builder, "o00", ANE_PROBE_PLANES(32, 64), "add", "i00",
                           "undefined");
    ane_probe_write_output(&bad.builder, "o00");
    bool refused = ane_probe_trial_load_at_once(probe, &bad) == ANE_PROBE_NOT_COMPILED;
    if (refused)
        ane_probe_set_text(probe, probe->details, "refusal", ane_last_error());
    else
        ane_set_error("the compiler took a program with an undefined name");
    ane_probe_record(probe, "refusing bad MIL", refused ? ANE_PROBE_RIGHT : ANE_PROBE_WRONG,
                     ANE_PROBE_REQUIRED);
    ane_probe_trial_free(probe, &bad);

    ane_probe_outcome at_once = ane_probe_trial_load_at_once(probe, &good);
    ane_probe_record(probe, "a compile straight after", at_once, ANE_PROBE_REQUIRED);
    if (at_once == ANE_PROBE_NOT_COMPILED) {
        ane_device_wait_for_compiler(probe->device, probe->config, ane_last_error());
        if (ane_probe_outcome_ran(ane_probe_trial_run(probe, &good)))
            ane_probe_name_quirk(probe, "stall-after-failure");
    }
    ane_probe_trial_free(probe, &good);
}

// With the pool full, gives up one place and sees how long it takes to come free.
static void time_release(ane_probe *probe, ane_probe_trial *loaded, ane_probe_trial *waiting) {
    ane_probe_trial_unload(probe, loaded);
    int waits = 0;
    for (;
         waits < MAX_WAITS && ane_probe_trial_load_at_once(probe, waiting) == ANE_PROBE_NOT_LOADED;
         waits++)
        ane_device_wait(probe->device, probe->config, WAIT_SECONDS, "for a place to come free");
    double waited = waits * WAIT_SECONDS;
    ane_probe_set_number(probe, probe->details, "seconds_to_release", waited);
    ane_probe_summarize(probe, "a place was %s after %g s",
                        waiting->program ? "free" : "still taken", waited);
    if (waited > SLOW_RELEASE) ane_probe_name_quirk(probe, "slow-release");
}

void ane_probe_pool(ane_probe *probe) {
    ane_probe_trial *trials = ane_alloc(MAX_LOADED, sizeof *trials);
    if (!trials) {
        probe->status = ANE_E_MEMORY;
        return;
    }
    size_t loaded = 0;
    ane_probe_outcome outcome = ANE_PROBE_RIGHT;
    for (size_t i = 0; !outcome && i < MAX_LOADED; i++) {
        trials[i] = ane_probe_trial_numbered(probe, i);
        outcome = ane_probe_trial_load_at_once(probe, &trials[i]);
        loaded += !outcome;
    }
    ane_probe_record(probe, "one more", outcome,
                     loaded < SMALL_POOL ? ANE_PROBE_REQUIRED : ANE_PROBE_OPTIONAL);
    ane_probe_set_number(probe, probe->details, "programs", (double)loaded);
    ane_probe_summarize(probe, "%zu were loaded at once", loaded);
    if (outcome == ANE_PROBE_NOT_LOADED && loaded < SMALL_POOL)
        ane_probe_name_quirk(probe, "small-pool");
    if (outcome == ANE_PROBE_NOT_LOADED && loaded) time_release(probe, &trials[0], &trials[loaded]);
    for (size_t i = 0; i < MAX_LOADED; i++) ane_probe_trial_free(probe, &trials[i]);
    free(trials);
    if (outcome == ANE_PROBE_NOT_COMPILED)
        ane_device_wait_for_compiler(probe->device, probe->config, ane_last_error());
}
