#include "datasets/text/tokenizer.h"

#include <string.h>

#include "ane_train/base/file.h"
#include "ane_train/base/unicode.h"
#include "datasets/text/json_files.h"
#include "datasets/text/pipeline.h"

struct ane_tokenizer {
    ane_bpe_pipeline *bpe;  // It is NULL for a tokenizer of characters.
    char *json;
    int32_t end;

    ane_names characters;
    int32_t *id_of_code;  // Each code point below `code_count` has its token plus 1 here, or 0.
    size_t code_count;
};

ane_status ane_tokens_append(ane_tokens *tokens, int32_t id) {
    if (tokens->count == tokens->capacity)
        ANE_TRY(ane_reserve(&tokens->ids, &tokens->capacity, tokens->count + 1, sizeof id));
    tokens->ids[tokens->count++] = id;
    return ANE_OK;
}

void ane_tokens_free(ane_tokens *tokens) {
    free(tokens->ids);
    *tokens = (ane_tokens){0};
}

void ane_tokenizer_free(ane_tokenizer *tokenizer) {
    if (!tokenizer) return;
    ane_bpe_pipeline_free(tokenizer->bpe);
    cJSON_free(tokenizer->json);
    ane_names_free(&tokenizer->characters);
    free(tokenizer->id_of_code);
    free(tokenizer);
}

// Returns `status`. If that is a failure, this frees the tokenizer and clears its pointer.
static ane_status free_on_failure(ane_status status, ane_tokenizer **tokenizer) {
    if (!status) return ANE_OK;
    ane_tokenizer_free(*tokenizer);
    *tokenizer = NULL;
    return status;
}

static uint32_t first_code(const char *text) {
    uint32_t code = 0;
    if (*text) ane_utf8_decode(text, strlen(text), &code);
    return code;
}

static ane_status index_characters(ane_tokenizer *tokenizer, const ane_names *characters) {
    ANE_TRY(ane_names_add_all(&tokenizer->characters, characters));
    for (size_t i = 0; i < characters->count; i++)
        tokenizer->code_count =
            ANE_MAX(tokenizer->code_count, (size_t)first_code(characters->items[i]) + 1);
    tokenizer->id_of_code = ane_alloc(tokenizer->code_count, sizeof *tokenizer->id_of_code);
    if (!tokenizer->id_of_code) return ANE_E_MEMORY;
    for (size_t i = 0; i < characters->count; i++)
        tokenizer->id_of_code[first_code(characters->items[i])] = (int32_t)i + 1;
    return ANE_OK;
}

ane_status ane_tokenizer_from_characters(const ane_names *characters, ane_tokenizer **out) {
    *out = ane_alloc(1, sizeof **out);
    if (!*out) return ANE_E_MEMORY;
    (*out)->end = -1;
    return free_on_failure(index_characters(*out, characters), out);
}

static ane_status set_end(ane_tokenizer *tokenizer, double end) {
    if (end < -1 || end >= ane_tokenizer_size(tokenizer))
        return ane_fail(ANE_E_FORMAT, "the end token, %.0f, is not among the %d tokens", end,
                        ane_tokenizer_size(tokenizer));
    tokenizer->end = (int32_t)end;
    return ANE_OK;
}

ane_status ane_tokenizer_from_json(const cJSON *json, int32_t end, ane_tokenizer **out) {
    ane_tokenizer *tokenizer = *out = ane_alloc(1, sizeof **out);
    if (!tokenizer) return ANE_E_MEMORY;
    ane_status status = ane_bpe_pipeline_read(json, &tokenizer->bpe);
    if (!status) status = set_end(tokenizer, end);
    if (!status) {
        locale_t previous = ane_c_locale_enter();
        tokenizer->json = cJSON_PrintUnformatted(json);
        ane_c_locale_leave(previous);
        if (!tokenizer->json) status = ane_fail_memory();
    }
    return free_on_failure(status, out);
}

// Sets the end token if one settings file names it. "eos_token" is its text, or an object with
// that as "content". "eos_token_id" is its id, or a list of ids of which the first is used.
static ane_status take_end_from(ane_tokenizer *tokenizer, const cJSON *settings) {
    const cJSON *token = ane_json_member(settings, "eos_token");
    const cJSON *id = ane_json_member(settings, "eos_token_id");
    if (cJSON_IsArray(id)) id = id->child;
    const char *text =
        cJSON_IsObject(token) ? ane_json_text(token, "content") : cJSON_GetStringValue(token);
    if (!text) return cJSON_IsNumber(id) ? set_end(tokenizer, id->valuedouble) : ANE_OK;
    tokenizer->end = ane_bpe_pipeline_find(tokenizer->bpe, text);
    if (tokenizer->end >= 0) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "the end token, %s, is not in tokenizer.json",
                    ane_data_quote(text, strlen(text)).text);
}

static ane_status find_end(ane_tokenizer *tokenizer, const char *folder) {
    static const char *const files[] = {"tokenizer_config.json", "special_tokens_map.json",
                                        "config.json", "generation_config.json"};
    static const char *const usual[] = {"<|endoftext|>", "<|end_of_text|>", "</s>"};
    for (size_t i = 0; tokenizer->end < 0 && i < ANE_LENGTH(files); i++) {
        cJSON *settings;
        ANE_TRY(ane_json_read_in(folder, files[i], &settings));
        ane_status status = take_end_from(tokenizer, settings);
        cJSON_Delete(settings);
        if (status) return ane_fail(status, "%s/%s: %s", folder, files[i], ane_last_error());
    }
    for (size_t i = 0; tokenizer->end < 0 && i < ANE_LENGTH(usual); i++)
        tokenizer->end = ane_bpe_pipeline_find(tokenizer->bpe, usual[i]);
    return ANE_OK;
}

ane_status ane_tokenizer_open(const char *folder, ane_tokenizer **out) {
    *out = NULL;
    cJSON *json;
    ANE_TRY(ane_json_read_in(folder, "tokenizer.json", &json));
    if (!json) return ane_fail(ANE_E_IO, "%s is not a folder with a tokenizer.json", folder);
    ane_status status = ane_tokenizer_from_json(json, -1, out);
    cJSON_Delete(json);
    if (status) return ane_fail(status, "%s/tokenizer.json: %s", folder, ane_last_error());
    return free_on_failure(find_end(*out, folder), out);
}

// Fails with the line and column of `text + offset`. The text before that is valid UTF-8.
static ane_status fail_at(const char *text, size_t offset, const char *what, const char *why) {
    size_t line = 1, column = 1;
    for (size_t i = 0; i < offset; i++) {
        bool starts_character = (text[i] & 0xC0) != 0x80;
        line += text[i] == '\n';
        column = text[i] == '\n' ? 1 : column + starts_character;
    }
    return ane_fail(ANE_E_FORMAT, "line %zu, column %zu: %s %s", line, column, what, why);
}

ane_status ane_tokenizer_check_text(const char *text, size_t length) {
    for (size_t at = 0, size; at < length; at += size) {
        uint32_t code = (uint8_t)text[at];
        size = code < 0x80 ? 1 : ane_utf8_decode(text + at, length - at, &code);
        if (!size || !code) return fail_at(text, at, "this", "is not UTF-8 text");
    }
    return ANE_OK;
}

static ane_status encode_characters(const ane_tokenizer *tokenizer, const char *text, size_t length,
                                    ane_tokens *out) {
    for (size_t at = 0, size; at < length; at += size) {
        uint32_t code;
        size = ane_utf8_decode(text + at, length - at, &code);
        if (code >= tokenizer->code_count || !tokenizer->id_of_code[code])
            return fail_at(text, at, ane_data_quote(text + at, size).text,
                           "does not occur in the training text");
        ANE_TRY(ane_tokens_append(out, tokenizer->id_of_code[code] - 1));
    }
    return ANE_OK;
}

ane_status ane_tokenizer_encode(const ane_tokenizer *tokenizer, const char *text, size_t length,
                                unsigned template_parts, ane_tokens *out) {
    ANE_TRY(ane_tokenizer_check_text(text, length));
    if (!tokenizer->bpe) return encode_characters(tokenizer, text, length, out);
    return ane_bpe_pipeline_encode(tokenizer->bpe, text, length, template_parts, out);
}

void ane_tokenizer_decode(const ane_tokenizer *tokenizer, const int32_t *ids, size_t count,
                          ane_text *out) {
    ane_text_append(out, "", 0);
    for (size_t i = 0; i < count; i++) {
        if (ids[i] < 0 || ids[i] >= ane_tokenizer_size(tokenizer)) continue;
        if (tokenizer->bpe)
            ane_bpe_pipeline_decode(tokenizer->bpe, ids[i], out);
        else
            ane_text_printf(out, "%s", tokenizer->characters.items[ids[i]]);
    }
}

int32_t ane_tokenizer_size(const ane_tokenizer *tokenizer) {
    return tokenizer->bpe ? ane_bpe_pipeline_size(tokenizer->bpe)
                          : (int32_t)tokenizer->characters.count;
}

const char *ane_tokenizer_name(const ane_tokenizer *tokenizer, int32_t id) {
    return tokenizer->bpe ? ane_bpe_pipeline_name(tokenizer->bpe, id)
                          : tokenizer->characters.items[id];
}

int32_t ane_tokenizer_end(const ane_tokenizer *tokenizer) {
    return tokenizer->end;
}

const char *ane_tokenizer_json(const ane_tokenizer *tokenizer) {
    return tokenizer->json;
}
