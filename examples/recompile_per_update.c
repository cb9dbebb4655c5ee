// Shows each stage of an update with baked weights: the blob is regenerated, the program that holds
// the weights is compiled again, and the one that does not is reused.
// Usage: recompile_per_update [ane]   (default: the simulator)
#include <ane_train.h>
#include <stdio.h>
#include <string.h>

static void show(void *context, ane_event event, const char *message) {
    static const char *const stages[] = {
        [ANE_EVENT_FALLBACK] = "fallback", [ANE_EVENT_WEIGHTS] = "weights",
        [ANE_EVENT_COMPILE] = "compile",   [ANE_EVENT_CACHE_HIT] = "cache hit",
        [ANE_EVENT_EVALUATE] = "evaluate", [ANE_EVENT_UNLOAD] = "unload"};
    if (event <= ANE_EVENT_UNLOAD) fprintf(context, "  %-10s %s\n", stages[event], message);
}

int main(int argc, char **argv) {
    ane_config config = ane_config_default();
    config.backend = argc > 1 && strcmp(argv[1], "ane") == 0 ? ANE_BACKEND_ANE : ANE_BACKEND_SIM;
    config.weights = ANE_WEIGHTS_BAKED;
    config.on_event = show;
    config.context = stdout;
    ane_data *data = NULL;
    ane_trainer *trainer = NULL;

    ane_status s = ane_data_open("sample", ANE_SPLIT_TRAIN, &data);
    if (!s) s = ane_trainer_create(data, &config, &trainer);
    for (int i = 1; !s && i <= 3; i++) {
        const ane_step *step = NULL;
        printf("update %d\n", i);
        s = ane_trainer_step(trainer, &step);
        if (!s) printf("  %-10s loss %.4f; Adam ran on the CPU, in fp32\n", "update", step->loss);
    }
    if (!s) {
        const ane_session_info *info =
            ane_session_describe(ane_model_session(ane_trainer_model(trainer)));
        printf("on %s: compiles %d, cache hits %d\n", info->backend, (int)info->compiles,
               (int)info->cache_hits);
    }
    if (s) fprintf(stderr, "%s\n", ane_last_error());

    ane_trainer_free(trainer);
    ane_data_free(data);
    return s != ANE_OK;
}
