#include "ane_train/base/json.h"

#include <errno.h>

#include "ane_train/base/text.h"

ane_status ane_json_parse(const char *text, size_t length, cJSON **out) {
    const char *end = text;
    locale_t previous = ane_c_locale_enter();
    errno = 0;
    *out = cJSON_ParseWithLengthOpts(text, length, &end, false);
    bool out_of_memory = errno == ENOMEM;
    ane_c_locale_leave(previous);
    if (!*out && out_of_memory) return ane_fail_memory();
    while (*out && end < text + length && (unsigned char)*end <= ' ') end++;
    if (*out && end == text + length) return ANE_OK;
    cJSON_Delete(*out);
    *out = NULL;
    return ane_fail(ANE_E_FORMAT, "not JSON, from byte %zu", (size_t)(end - text));
}
