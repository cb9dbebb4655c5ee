#include "ane_train/base/config.h"

#include <string.h>

#include "ane_train/base/memory.h"

void ane_sized_init(void *to, size_t size, const void *defaults, size_t defaults_size) {
    if (!to || size < sizeof size) return;
    memset(to, 0, size);
    memcpy(to, defaults, ANE_MIN(size, defaults_size));
    memcpy(to, &size, sizeof size);
}

ane_status ane_sized_read(const void *given, void *full, size_t full_size, const char *type) {
    if (!given) return ANE_OK;
    size_t size;
    memcpy(&size, given, sizeof size);
    if (size < sizeof size)
        return ane_fail(ANE_E_ARGUMENT, "an %s must start from %s_default()", type, type);
    for (size_t i = full_size; i < size; i++)
        if (((const uint8_t *)given)[i])
            return ane_fail(ANE_E_ARGUMENT, "this %s has settings that ane-train %s lacks", type,
                            ane_version());
    memcpy(full, given, ANE_MIN(size, full_size));
    memcpy(full, &full_size, sizeof full_size);
    return ANE_OK;
}

void ane_config_init(ane_config *config, size_t size) {
    static const ane_config defaults = {
        .optimizer = ANE_ADAM,
        .lr = 1e-3f,
        .momentum = ANE_AUTO,
        .beta2 = ANE_AUTO,
        .epsilon = 1e-8f,
        .weight_decay = ANE_AUTO,
        .decay_every = 1000,
        .decay_factor = 0.1f,
        .loss_scale = ANE_AUTO,
        .batch = 128,
        .shuffle = true,
        .model = "mlp:256",
        .accumulate = 1,
        .epochs = 5,
        .blas_from = ANE_AUTO,
    };
    ane_sized_init(config, size, &defaults, sizeof defaults);
}

ane_status ane_config_read(const ane_config *given, ane_config *out) {
    *out = ane_config_default();
    return ane_sized_read(given, out, sizeof *out, "ane_config");
}
