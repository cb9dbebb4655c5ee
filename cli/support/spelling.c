#include "cli/support/spelling.h"

#include <ctype.h>
#include <string.h>

#include "ane_train/base/memory.h"

static int normalised(char letter) {
    return letter == '_' || letter == ' ' ? '-' : tolower((unsigned char)letter);
}

static size_t common_prefix_length(const char *a, const char *b) {
    size_t length = 0;
    while (a[length] && normalised(a[length]) == normalised(b[length])) length++;
    return length;
}

bool cli_same_name(const char *a, const char *b) {
    size_t length = common_prefix_length(a, b);
    return !a[length] && !b[length];
}

enum { LONGEST_WORD = 40 };

// Counts the insertions, deletions, changes and swaps of neighbours that turn `a` into `b`.
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) cost[i][0] = i;
    for (int j = 0; j <= b_length; j++) cost[0][j] = j;
    for (int i = 1; i <= a_length; i++) {
        for (int j = 1; j <= b_length; j++) {
            int best = cost[i - 1][j - 1] + (normalised(a[i - 1]) != normalised(b[j - 1]));
            best = ANE_MIN(best, 1 + ANE_MIN(cost[i - 1][j], cost[i][j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = ANE_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

bool cli_guess_offer(cli_guess *guess, const char *candidate) {
    size_t typed = strlen(guess->typed), offered = strlen(candidate);
    if (typed > LONGEST_WORD || offered > LONGEST_WORD) return false;
    int distance = edit_distance(guess->typed, (int)typed, candidate, (int)offered);
    size_t shared = common_prefix_length(guess->typed, candidate);
    // A word that starts with the other is close at any distance, as "batch-size" is to "batch".
    bool extends = shared >= 3 && (shared == typed || shared == offered);
    if (!extends && distance > (typed < 3 ? 0 : typed < 6 ? 1 : 2)) return false;
    if (guess->best && distance >= guess->distance) return false;
    guess->best = candidate;
    guess->distance = distance;
    return true;
}
