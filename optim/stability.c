#include "optim/stability.h"

#include <math.h>

enum { STEPS_BEFORE_GROWTH = 1000, MOST_SKIPS_AT_LOWEST_SCALE = 10, MOST_EXPLODED_STEPS = 50 };
static const float LEAST_SCALE = 0x1p-10f, MOST_GROWN_SCALE = 0x1p30f;
// A loss has blown up above EXPLOSION times the first, and has come back below RECOVERY times it.
static const double EXPLOSION = 1000, RECOVERY = 20;
static const char ADVICE[] = "lower the learning rate, or scale the inputs";

static ane_status fail_exploded(const ane_step *step) {
    if (!isfinite(step->loss))
        return ane_fail(ANE_E_DIVERGED,
                        "training diverged: the loss is not finite at step %lld; %s",
                        (long long)step->step, ADVICE);
    return ane_fail(ANE_E_DIVERGED, "training diverged: the loss has grown to %g by step %lld; %s",
                    (double)step->loss, (long long)step->step, ADVICE);
}

static ane_status observe_skip(ane_stability *stability, const ane_step *step, bool dynamic,
                               float *scale) {
    stability->clean_steps = 0;
    if (dynamic && *scale > LEAST_SCALE) {
        *scale /= 2;
        return ANE_OK;
    }
    if (++stability->skips_at_lowest_scale < MOST_SKIPS_AT_LOWEST_SCALE) return ANE_OK;
    if (!isfinite(step->loss)) return fail_exploded(step);
    return ane_fail(
        ANE_E_DIVERGED,
        "training diverged: values still overflow at step %lld, at a loss scale of %g; %s",
        (long long)step->step, (double)step->loss_scale, ADVICE);
}

ane_status ane_stability_observe(ane_stability *stability, const ane_step *step, bool dynamic,
                                 float *scale) {
    if (step->skipped) return observe_skip(stability, step, dynamic, scale);
    stability->skips_at_lowest_scale = 0;
    if (dynamic && ++stability->clean_steps >= STEPS_BEFORE_GROWTH && *scale < MOST_GROWN_SCALE) {
        stability->clean_steps = 0;
        *scale *= 2;
    }
    if (stability->first_loss == 0) stability->first_loss = fmax(fabsf(step->loss), 1);
    double limit = stability->exploded_steps ? RECOVERY : EXPLOSION;
    bool exploded = step->loss > limit * stability->first_loss;
    stability->exploded_steps = exploded ? stability->exploded_steps + 1 : 0;
    return stability->exploded_steps < MOST_EXPLODED_STEPS ? ANE_OK : fail_exploded(step);
}

ane_status ane_stability_check_ending(const ane_stability *stability, const ane_step *step) {
    if (step->skipped_steps == step->step)
        return ane_fail(ANE_E_DIVERGED,
                        "nothing was learnt: all %lld steps overflowed and were skipped",
                        (long long)step->step);
    // One large loss may be one odd batch.
    return isfinite(step->loss) && stability->exploded_steps < 2 ? ANE_OK : fail_exploded(step);
}
