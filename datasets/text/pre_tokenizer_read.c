// Turns each type of pre-tokenizer into steps.
#include "ane_train/base/memory.h"
#include "datasets/text/pre_tokenizer.h"

static ane_status add_step(ane_pre_tokenizer *out, ane_pre_tokenizer_step step) {
    if (out->count == ANE_LENGTH(out->steps))
        return ane_fail(ANE_E_FORMAT, "the pre_tokenizer has over the limit of %d steps",
                        ANE_MOST_PRE_TOKENIZER_STEPS);
    out->steps[out->count++] = step;
    return ANE_OK;
}

// Adds a step that splits at a pattern, with the "behavior" and "invert" of `json`, if it has them.
static ane_status add_split(const cJSON *json, const char *pattern, bool literal,
                            ane_pre_tokenizer *out) {
    static const char *const behaviors[] = {
        [ANE_MATCHES_ISOLATED] = "Isolated",
        [ANE_MATCHES_REMOVED] = "Removed",
        [ANE_MATCHES_CONTIGUOUS] = "Contiguous",
        [ANE_MATCHES_WITH_PREVIOUS] = "MergedWithPrevious",
        [ANE_MATCHES_WITH_NEXT] = "MergedWithNext",
    };
    const cJSON *named = ane_json_member(json, "behavior");
    size_t behavior = 0;
    while (named && !ane_json_text_is(json, "behavior", behaviors[behavior]))
        if (++behavior == ANE_LENGTH(behaviors)) return ane_json_refuse("behavior", named);
    ane_pre_tokenizer_step step = {ANE_STEP_SPLIT, .behavior = (ane_split_behavior)behavior};
    ANE_TRY(ane_json_flag(json, "invert", &step.invert));
    ANE_TRY(add_step(out, step));
    return ane_pattern_compile(pattern, literal, &out->steps[out->count - 1].pattern);
}

static ane_status read_split(const cJSON *json, ane_pre_tokenizer *out) {
    const cJSON *pattern = ane_json_member(json, "pattern");
    const char *literal = ane_json_text(pattern, "String");
    const char *text = literal ? literal : ane_json_text(pattern, "Regex");
    if (!text) return ane_fail(ANE_E_FORMAT, "a Split has no pattern");
    return add_split(json, text, literal != NULL, out);
}

static ane_status read_digits(const cJSON *json, ane_pre_tokenizer *out) {
    bool individual = false;
    ANE_TRY(ane_json_flag(json, "individual_digits", &individual));
    return add_split(NULL, individual ? "\\p{N}" : "\\p{N}+", false, out);
}

static ane_status read_punctuation(const cJSON *json, ane_pre_tokenizer *out) {
    return add_split(json, "[\\p{P}$+<=>^`|~]", false, out);
}

static ane_status read_byte_level(const cJSON *json, ane_pre_tokenizer *out) {
    static const char gpt2_words[] =
        "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";
    bool prefix_space = true, use_regex = true;
    ANE_TRY(ane_json_flag(json, "add_prefix_space", &prefix_space));
    ANE_TRY(ane_json_flag(json, "use_regex", &use_regex));
    if (prefix_space)
        ANE_TRY(add_step(out, (ane_pre_tokenizer_step){.action = ANE_STEP_PREFIX_SPACE}));
    if (use_regex) ANE_TRY(add_split(NULL, gpt2_words, false, out));
    return add_step(out, (ane_pre_tokenizer_step){.action = ANE_STEP_SPELL_BYTES});
}

static ane_status read_any(const cJSON *json, ane_pre_tokenizer *out);

static ane_status read_sequence(const cJSON *json, ane_pre_tokenizer *out) {
    const cJSON *steps = ane_json_member(json, "pretokenizers");
    if (!cJSON_IsArray(steps)) return ane_json_refuse("pretokenizers", steps);
    for (const cJSON *step = steps->child; step; step = step->next) ANE_TRY(read_any(step, out));
    return ANE_OK;
}

static ane_status read_any(const cJSON *json, ane_pre_tokenizer *out) {
    static const struct {
        const char *type;
        ane_status (*read)(const cJSON *json, ane_pre_tokenizer *out);
    } kinds[] = {{"ByteLevel", read_byte_level},
                 {"Digits", read_digits},
                 {"Punctuation", read_punctuation},
                 {"Sequence", read_sequence},
                 {"Split", read_split}};
    for (size_t i = 0; i < ANE_LENGTH(kinds); i++)
        if (ane_json_text_is(json, "type", kinds[i].type)) return kinds[i].read(json, out);
    return ane_json_refuse("the pre_tokenizer type", ane_json_member(json, "type"));
}

ane_status ane_pre_tokenizer_read(const cJSON *json, ane_pre_tokenizer *out) {
    out->count = 0;
    if (json) ANE_TRY(read_any(json, out));
    size_t spellings = 0;
    for (size_t i = 0; i < out->count; i++)
        spellings += out->steps[i].action == ANE_STEP_SPELL_BYTES;
    if (spellings == 1) return ANE_OK;
    return ane_fail(ANE_E_FORMAT,
                    "only byte-level BPE is supported: the pre_tokenizer needs one ByteLevel step");
}

void ane_pre_tokenizer_free(ane_pre_tokenizer *pre_tokenizer) {
    for (size_t i = 0; i < pre_tokenizer->count; i++)
        pcre2_code_free(pre_tokenizer->steps[i].pattern);
}
