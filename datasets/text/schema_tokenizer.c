// Puts a BPE tokenizer in a schema. The schema's JSON holds the whole tokenizer.json, so that a
// saved model needs no other file. Its names are not written, since they are the tokenizer's.
#include <stdio.h>
#include <string.h>

#include "datasets/dataset.h"

bool ane_schema_has_bpe(const ane_schema *schema) {
    return schema->tokenizer && ane_tokenizer_json(schema->tokenizer);
}

ane_status ane_schema_name_tokens(ane_schema *schema, int outputs) {
    int32_t tokens = ane_tokenizer_size(schema->tokenizer);
    if (outputs < tokens)
        return ane_fail(ANE_E_FORMAT, "the tokenizer has %d tokens, but the model only %d", tokens,
                        outputs);
    if (outputs > ANE_DATA_MAX_OUTPUTS)
        return ane_fail(ANE_E_FORMAT, "%d tokens are over the limit of %d", outputs,
                        ANE_DATA_MAX_OUTPUTS);
    schema->outputs = outputs;
    for (int32_t id = 0, position; id < outputs; id++) {
        char spare[32];
        if (id >= tokens) snprintf(spare, sizeof spare, "<spare output %d>", id);
        const char *name = id < tokens ? ane_tokenizer_name(schema->tokenizer, id) : spare;
        ANE_TRY(ane_names_add(&schema->names, name, strlen(name), &position));
        if (position != id) return ane_fail(ANE_E_FORMAT, "no token may be called %s", name);
    }
    return ANE_OK;
}

// A model file holds the schema as a JSON string, in which a quote or a backslash takes two bytes.
static ane_status check_size(const char *json) {
    size_t bytes = 0;
    for (; *json; json++) bytes += *json == '"' || *json == '\\' ? 2 : 1;
    if (bytes <= ANE_DATA_MAX_TOKENIZER_BYTES) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "the tokenizer would take over the limit of %d MB in a model",
                    ANE_DATA_MAX_TOKENIZER_BYTES >> 20);
}

ane_status ane_schema_for_tokenizer(const char *folder, int outputs, ane_schema *out) {
    *out = (ane_schema){.task = ANE_TASK_TEXT};
    ANE_TRY(ane_tokenizer_open(folder, &out->tokenizer));
    ane_status status = check_size(ane_tokenizer_json(out->tokenizer));
    if (!status)
        status =
            ane_schema_name_tokens(out, outputs ? outputs : ane_tokenizer_size(out->tokenizer));
    if (!status) return ANE_OK;
    ane_schema_free(out);
    return ane_fail(status, "%s: %s", folder, ane_last_error());
}
