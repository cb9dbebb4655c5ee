#include "datasets/text/normalizer.h"

#include <utf8proc.h>

#include "ane_train/base/memory.h"
#include "ane_train/base/unicode.h"

// utf8proc sorts a run of combining marks in quadratic time.
enum { LONGEST_RUN_OF_MARKS = 1000 };

typedef struct ane_normalizer_kind {
    const char *type;
    utf8proc_option_t form;  // It is 0 for the step that lowers the case.
} ane_normalizer_kind;

static const ane_normalizer_kind kinds[] = {
    {"NFC", UTF8PROC_COMPOSE},
    {"NFD", UTF8PROC_DECOMPOSE},
    {"NFKC", UTF8PROC_COMPOSE | UTF8PROC_COMPAT},
    {"NFKD", UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT},
    {"Lowercase", 0},
};

ane_status ane_normalizer_read(const cJSON *json, ane_normalizer *normalizer) {
    if (!json) return ANE_OK;
    const cJSON *steps = ane_json_member(json, "normalizers");
    if (ane_json_text_is(json, "type", "Sequence") && cJSON_IsArray(steps)) {
        for (const cJSON *step = steps->child; step; step = step->next)
            ANE_TRY(ane_normalizer_read(step, normalizer));
        return ANE_OK;
    }
    if (normalizer->count == ANE_MOST_NORMALIZERS)
        return ane_fail(ANE_E_FORMAT, "the limit is %d normalizers", ANE_MOST_NORMALIZERS);
    for (size_t i = 0; i < ANE_LENGTH(kinds); i++) {
        if (!ane_json_text_is(json, "type", kinds[i].type)) continue;
        normalizer->steps[normalizer->count++] = &kinds[i];
        return ANE_OK;
    }
    return ane_json_refuse("the normalizer type", ane_json_member(json, "type"));
}

static ane_status append_lowercase(const ane_text *text, ane_text *out) {
    enum { CAPITAL_I_WITH_DOT = 0x130, COMBINING_DOT = 0x307 };
    for (size_t at = 0; at < text->length;) {
        uint32_t code;
        at += ane_utf8_decode(text->data + at, text->length - at, &code);
        ane_utf8_append(out, (uint32_t)utf8proc_tolower((utf8proc_int32_t)code));
        // This is the one character whose lower case is two characters.
        if (code == CAPITAL_I_WITH_DOT) ane_utf8_append(out, COMBINING_DOT);
    }
    return ane_text_status(out);
}

static ane_status check_marks(const ane_text *text) {
    for (size_t at = 0, run = 0; at < text->length;) {
        uint32_t code;
        at += ane_utf8_decode(text->data + at, text->length - at, &code);
        run = utf8proc_category((utf8proc_int32_t)code) == UTF8PROC_CATEGORY_MN ? run + 1 : 0;
        if (run > LONGEST_RUN_OF_MARKS)
            return ane_fail(ANE_E_FORMAT, "a character has over the limit of %d combining marks",
                            LONGEST_RUN_OF_MARKS);
    }
    return ANE_OK;
}

static ane_status append_form(const ane_text *text, utf8proc_option_t form, ane_text *out) {
    ANE_TRY(check_marks(text));
    utf8proc_uint8_t *mapped;
    utf8proc_ssize_t length =
        utf8proc_map((const utf8proc_uint8_t *)text->data, (utf8proc_ssize_t)text->length, &mapped,
                     form | UTF8PROC_STABLE);
    if (length < 0) return ane_fail_memory();
    ane_text_append(out, mapped, (size_t)length);
    free(mapped);
    return ane_text_status(out);
}

ane_status ane_normalizer_apply(const ane_normalizer *normalizer, const char *text, size_t length,
                                ane_text *out) {
    out->length = 0;
    ane_text_append(out, text, length);
    ane_status status = ane_text_status(out);
    for (size_t i = 0; !status && i < normalizer->count; i++) {
        utf8proc_option_t form = normalizer->steps[i]->form;
        ane_text before = *out;
        *out = (ane_text){0};
        status = form ? append_form(&before, form, out) : append_lowercase(&before, out);
        ane_text_free(&before);
    }
    return status;
}
