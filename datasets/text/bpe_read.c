// Reads and checks the "model" of a tokenizer.json.
#include <string.h>

#include "ane_train/base/unicode.h"
#include "datasets/text/bpe.h"
#include "datasets/text/byte_alphabet.h"

// Returns whether a setting has a value that turns it off.
static bool is_off(const cJSON *setting) {
    return cJSON_IsNull(setting) || cJSON_IsFalse(setting) || cJSON_GetNumberValue(setting) == 0 ||
           (cJSON_IsString(setting) && !*setting->valuestring);
}

static ane_status check_settings(const cJSON *model) {
    static const char *const supported[] = {"type",     "vocab",         "merges", "unk_token",
                                            "fuse_unk", "ignore_merges", NULL};
    if (!cJSON_IsObject(model)) return ane_json_refuse("model", model);
    // The oldest files give no type.
    const cJSON *type = ane_json_member(model, "type");
    if (type && !ane_json_text_is(model, "type", "BPE"))
        return ane_json_refuse("the model type", type);
    for (const cJSON *setting = model->child; setting; setting = setting->next) {
        size_t length = strlen(setting->string);
        if (!is_off(setting) && !ane_data_among_words(setting->string, length, supported))
            return ane_fail(ANE_E_FORMAT, "the model's setting %s is not supported",
                            ane_data_quote(setting->string, length).text);
    }
    return ANE_OK;
}

// Adds the tokens in the order of their ids. `by_id` is zeroed, and has room for all `count`.
static ane_status order_vocabulary(const cJSON *vocab, const char **by_id, size_t count,
                                   ane_names *out) {
    for (const cJSON *token = vocab->child; token; token = token->next) {
        int32_t id = ane_json_index(token, count);
        if (id < 0 || by_id[id])
            return ane_fail(ANE_E_FORMAT, "the token %s needs an id of its own, from 0 to %zu",
                            ane_data_quote(token->string, strlen(token->string)).text, count - 1);
        by_id[id] = token->string;
    }
    for (size_t id = 0; id < count && by_id[id]; id++) {
        size_t length = strlen(by_id[id]);
        ANE_TRY(ane_names_add(out, by_id[id], length, NULL));
        if (out->count == id || !ane_utf8_valid(by_id[id], length))
            return ane_fail(ANE_E_FORMAT, "the token %s is listed twice, or is not UTF-8",
                            ane_data_quote(by_id[id], length).text);
    }
    return ANE_OK;
}

static ane_status read_vocabulary(const cJSON *vocab, ane_bpe *bpe) {
    if (!cJSON_IsObject(vocab) || !vocab->child)
        return ane_fail(ANE_E_FORMAT, "the model has no vocab");
    size_t count = (size_t)cJSON_GetArraySize(vocab);
    const char **by_id = ane_alloc(count, sizeof *by_id);
    if (!by_id) return ANE_E_MEMORY;
    ane_status status = order_vocabulary(vocab, by_id, count, &bpe->vocabulary);
    free(by_id);
    ANE_TRY(status);
    for (int byte = 0; byte < 256; byte++) {
        char character[ANE_UTF8_LONGEST];
        size_t size = ane_utf8_encode(ane_bpe_character_of_byte((uint8_t)byte), character);
        bpe->byte_ids[byte] = ane_names_find(&bpe->vocabulary, character, size);
    }
    return ANE_OK;
}

// Puts the two halves of a merge, which is "a b" or ["a", "b"], together in `joined`. Returns the
// length of the first half, or 0 if the merge has neither form.
static size_t join_halves(const cJSON *merge, ane_text *joined) {
    joined->length = 0;
    const char *left = cJSON_GetStringValue(merge), *right = NULL;
    size_t length = 0;
    if (left) {
        length = strcspn(left, " ");
        if (left[length]) right = left + length + 1;
    } else if (cJSON_IsArray(merge) && cJSON_GetArraySize(merge) == 2) {
        left = cJSON_GetStringValue(merge->child);
        right = cJSON_GetStringValue(merge->child->next);
        if (left) length = strlen(left);
    }
    if (!left || !right) return 0;
    ane_text_append(joined, left, length);
    ane_text_append(joined, right, strlen(right));
    return length;
}

static ane_status add_merge(const cJSON *merge, int32_t rank, ane_text *joined, ane_bpe *bpe) {
    size_t cut = join_halves(merge, joined);
    ANE_TRY(ane_text_status(joined));
    if (!cut) return ane_fail(ANE_E_FORMAT, "merge %d is not a pair of tokens", rank + 1);
    int32_t left = ane_names_find(&bpe->vocabulary, joined->data, cut);
    int32_t right = ane_names_find(&bpe->vocabulary, joined->data + cut, joined->length - cut);
    bpe->merged_ids[rank] = ane_names_find(&bpe->vocabulary, joined->data, joined->length);
    if (left < 0 || right < 0 || bpe->merged_ids[rank] < 0)
        return ane_fail(ANE_E_FORMAT, "merge %d, which makes %s, needs a token that vocab lacks",
                        rank + 1, ane_data_quote(joined->data, joined->length).text);
    ane_pair_map_set(&bpe->ranks, left, right, rank);
    return ANE_OK;
}

static ane_status read_merges(const cJSON *merges, ane_bpe *bpe) {
    if (!cJSON_IsArray(merges)) return ane_fail(ANE_E_FORMAT, "the model has no merges");
    size_t count = (size_t)cJSON_GetArraySize(merges);
    ANE_TRY(ane_pair_map_create(count, &bpe->ranks));
    bpe->merged_ids = ane_alloc(count, sizeof *bpe->merged_ids);
    if (!bpe->merged_ids) return ANE_E_MEMORY;
    ane_text joined = {0};
    ane_status status = ANE_OK;
    int32_t rank = 0;
    for (const cJSON *merge = merges->child; merge && !status; merge = merge->next)
        status = add_merge(merge, rank++, &joined, bpe);
    ane_text_free(&joined);
    return status;
}

ane_status ane_bpe_read(const cJSON *model, ane_bpe *out) {
    *out = (ane_bpe){.unknown = -1};
    ANE_TRY(check_settings(model));
    ANE_TRY(ane_json_flag(model, "fuse_unk", &out->fuse_unknown));
    ANE_TRY(ane_json_flag(model, "ignore_merges", &out->prefer_whole_words));
    ANE_TRY(read_vocabulary(ane_json_member(model, "vocab"), out));
    const char *unknown = ane_json_text(model, "unk_token");
    if (unknown) out->unknown = ane_names_find(&out->vocabulary, unknown, strlen(unknown));
    return read_merges(ane_json_member(model, "merges"), out);
}

void ane_bpe_free(ane_bpe *bpe) {
    ane_names_free(&bpe->vocabulary);
    free(bpe->ranks.entries);
    free(bpe->merged_ids);
}
