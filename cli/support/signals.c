#include "cli/support/signals.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "cli/support/text.h"

static const int stopping[] = {SIGINT, SIGTERM, SIGHUP};
// This is the time of the first request to stop, in milliseconds, or 0 if there has been none.
static atomic_llong requested_at;

static void request_stop(int number) {
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    long long now = (long long)clock.tv_sec * 1000 + clock.tv_nsec / 1000000 + 1, first = 0;
    // Some senders, such as timeout(1), signal twice at once. That is one request.
    if (atomic_compare_exchange_strong(&requested_at, &first, now) || now - first < 1000) return;
    signal(number, SIG_DFL);
    raise(number);
}

static void mask(int how) {
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ANE_LENGTH(stopping); i++) sigaddset(&set, stopping[i]);
    pthread_sigmask(how, &set, NULL);
}

void cli_signals_catch(void) {
    struct sigaction action = {.sa_handler = request_stop, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < ANE_LENGTH(stopping); i++) {
        struct sigaction before;
        sigaction(stopping[i], NULL, &before);
        bool under_nohup = stopping[i] == SIGHUP && before.sa_handler == SIG_IGN;
        if (!under_nohup) sigaction(stopping[i], &action, NULL);
    }
    signal(SIGPIPE, SIG_IGN);  // The run goes on if the reader of its progress exits.
    mask(SIG_UNBLOCK);
}

bool cli_stop_requested(void) {
    return atomic_load(&requested_at) != 0;
}

void cli_signals_hold(void) {
    mask(SIG_BLOCK);
}
