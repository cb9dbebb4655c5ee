#include "ane_train/compiler/rung.h"

#include <stdio.h>
#include <string.h>

#include "ane_train/base/memory.h"

static const char UNRESTRICTED[] = "whole";

static const struct {
    ane_rung flag;
    const char *name;
} FLAGS[] = {
    {ANE_RUNG_OLD_DIALECT, "dialect-1.0"}, {ANE_RUNG_OTHER_ROUTE, "other-route"},
    {ANE_RUNG_PACKED, "packed"},           {ANE_RUNG_HOST_SOFTMAX, "host-softmax"},
    {ANE_RUNG_ONE_PRODUCT, "one-product"}, {ANE_RUNG_PRODUCTS_ONLY, "products-only"},
    {ANE_RUNG_UNBAKED, "unbaked"},         {ANE_RUNG_ONE_SIZE, "one-size"},
    {ANE_RUNG_BASIC_OPS, "basic-ops"},     {ANE_RUNG_PATCHES, "patches"},
    {ANE_RUNG_HOST_COPIES, "host-copies"}, {ANE_RUNG_CHANNEL_PORTS, "channel-ports"},
};

ane_rung_text ane_rung_print(ane_rung rung) {
    ane_rung_text name = {""};
    for (size_t i = 0; i < ANE_LENGTH(FLAGS); i++) {
        size_t used = strlen(name.text);
        if (rung & FLAGS[i].flag)
            snprintf(name.text + used, sizeof name.text - used, "%s%s", used ? "," : "",
                     FLAGS[i].name);
    }
    if (!rung) snprintf(name.text, sizeof name.text, "%s", UNRESTRICTED);
    return name;
}

static bool spells(const char *word, size_t length, const char *name) {
    return strlen(name) == length && strncmp(word, name, length) == 0;
}

ane_status ane_rung_parse(const char *text, ane_rung *out) {
    static const char separators[] = ", \n";
    *out = 0;
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators), i = 0;
        while (i < ANE_LENGTH(FLAGS) && !spells(text, length, FLAGS[i].name)) i++;
        if (i < ANE_LENGTH(FLAGS))
            *out |= FLAGS[i].flag;
        else if (!spells(text, length, UNRESTRICTED))
            return ane_fail(ANE_E_ARGUMENT, "unknown rung \"%.*s\": give %s, or some of %s",
                            (int)ANE_MIN(length, 64), text, UNRESTRICTED, ane_rung_print(~0u).text);
        text += length;
    }
    return ANE_OK;
}
