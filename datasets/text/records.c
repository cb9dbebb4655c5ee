#include "datasets/text/records.h"

#include <string.h>

#include "datasets/files/folder.h"
#include "datasets/text/json_files.h"

typedef struct {
    const ane_tokenizer *tokenizer;
    ane_tokens *tokens;
    ane_tokens labels;
    size_t texts, pairs;
} record_reader;

ane_status ane_text_holds_records(const char *source, const ane_text *text, bool *out) {
    static const char *const endings[] = {".jsonl", ".ndjson", ".json", NULL};
    *out = ane_data_has_ending(source, endings);
    const char *line = text->data + strspn(text->data, " \t\n");
    size_t length = strcspn(line, "\n");
    if (*out || *line != '{' || length > ANE_DATA_MAX_ROW_BYTES) return ANE_OK;
    cJSON *first;
    if (ane_json_parse(line, length, &first) == ANE_E_MEMORY) return ANE_E_MEMORY;
    *out = ane_json_member(first, "text") || ane_json_member(first, "prompt") ||
           ane_json_member(first, "messages");
    cJSON_Delete(first);
    return ANE_OK;
}

static ane_status encode(record_reader *reader, const char *text, unsigned template_parts) {
    return ane_tokenizer_encode(reader->tokenizer, text, strlen(text), template_parts,
                                reader->tokens);
}

static ane_status add_end(record_reader *reader) {
    return ane_tokens_append(reader->tokens, ane_tokenizer_end(reader->tokenizer));
}

// The prompt is encoded by itself, so that it has the tokens that it will have in sampling.
static ane_status add_pair(record_reader *reader, const char *prompt, const char *completion) {
    const ane_tokens *tokens = reader->tokens;
    size_t start = tokens->count;
    ANE_TRY(encode(reader, prompt, ANE_TEMPLATE_START));
    // Something must come before the completion, from which its first token is predicted.
    if (tokens->count == start) ANE_TRY(add_end(reader));
    size_t prompt_end = tokens->count;
    ANE_TRY(encode(reader, completion, 0));
    ANE_TRY(add_end(reader));
    for (size_t next = start + 1; next <= tokens->count; next++) {
        bool counts = next >= prompt_end && next < tokens->count;
        ANE_TRY(
            ane_tokens_append(&reader->labels, counts ? tokens->ids[next] : ANE_TEXT_NO_TARGET));
    }
    return ANE_OK;
}

static ane_status add_record(record_reader *reader, const cJSON *record) {
    const char *text = ane_json_text(record, "text"), *prompt = ane_json_text(record, "prompt");
    const char *completion = ane_json_text(record, "completion");
    bool pair = prompt && completion;
    if (!pair && !text)
        return ane_fail(
            ANE_E_FORMAT,
            "a record needs a string as \"text\", or as both \"prompt\" and "
            "\"completion\"%s",
            ane_json_member(record, "messages") ? "; \"messages\" is not supported" : "");
    reader->pairs += pair;
    reader->texts += !pair;
    if (reader->pairs && reader->texts)
        return ane_fail(ANE_E_FORMAT, "records with \"text\" and with \"prompt\" cannot be mixed");
    if (pair) return add_pair(reader, prompt, completion);
    ANE_TRY(encode(reader, text, ANE_TEMPLATE_START));
    return add_end(reader);
}

// cJSON would end a string at an escaped NUL without a word.
static bool has_escaped_nul(const char *line, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (line[i] == '\\' && strncmp(line + ++i, "u0000", strlen("u0000")) == 0) return true;
    return false;
}

static ane_status read_line(record_reader *reader, const char *line, size_t length) {
    if (strspn(line, " \t\r") >= length) return ANE_OK;
    if (length > ANE_DATA_MAX_ROW_BYTES)
        return ane_fail(ANE_E_FORMAT, "it is over the limit of %d MB",
                        ANE_DATA_MAX_ROW_BYTES >> 20);
    if (has_escaped_nul(line, length)) return ane_fail(ANE_E_FORMAT, "\\u0000 is not text");
    cJSON *record;
    ane_status status = ane_json_parse(line, length, &record);
    if (status == ANE_E_MEMORY) return status;
    if (cJSON_IsObject(record))
        status = add_record(reader, record);
    else
        status = ane_fail(ANE_E_FORMAT, "expected one whole JSON object on each line, found %s",
                          ane_data_quote(line, length).text);
    cJSON_Delete(record);
    return status;
}

static ane_status read_lines(record_reader *reader, const ane_text *text) {
    for (size_t at = 0, number = 1; at < text->length; number++) {
        size_t length = strcspn(text->data + at, "\n");
        ane_status status = read_line(reader, text->data + at, length);
        if (status) return ane_fail(status, "line %zu: %s", number, ane_last_error());
        at += length + 1;
    }
    return ANE_OK;
}

static ane_status read_array(record_reader *reader, const ane_text *text) {
    if (has_escaped_nul(text->data, text->length))
        return ane_fail(ANE_E_FORMAT, "\\u0000 is not text");
    cJSON *array;
    ane_status status = ane_json_parse(text->data, text->length, &array);
    if (status == ANE_E_FORMAT)
        return ane_fail(status, "expected one JSON array, or an object on each line: %s",
                        ane_last_error());
    size_t number = 1;
    for (const cJSON *record = status ? NULL : array->child; record && !status;
         record = record->next, number++) {
        status = add_record(reader, record);
        if (status) ane_set_error("record %zu: %s", number, ane_last_error());
    }
    cJSON_Delete(array);
    return status;
}

ane_status ane_text_read_records(const ane_text *text, ane_data *data, ane_tokens *out) {
    record_reader reader = {.tokenizer = data->schema.tokenizer, .tokens = out};
    if (ane_tokenizer_end(reader.tokenizer) < 0)
        return ane_fail(ANE_E_FORMAT,
                        "records need an end token, but the tokenizer has none: name it as "
                        "\"eos_token\" in tokenizer_config.json");
    bool is_array = text->data[strspn(text->data, " \t\n")] == '[';
    ane_status status = is_array ? read_array(&reader, text) : read_lines(&reader, text);
    if (!status && !out->count) status = ane_fail(ANE_E_FORMAT, "it holds no records");
    data->labels = reader.labels.ids;
    data->info.format = "jsonl";
    if (reader.pairs)
        ane_data_note(data, "Of the %zu record%s, only the completions count in the loss.",
                      reader.pairs, ane_data_plural(reader.pairs));
    else
        ane_data_note(data, "The text joins %zu record%s, with the end token after each.",
                      reader.texts, ane_data_plural(reader.texts));
    return status;
}

// A pair's labels are those of its prompt, which do not count, then at least one that counts, and
// last that of its end token, which does not.
size_t ane_text_pair_end(const ane_data *data, size_t start) {
    size_t at = start;
    while (data->labels[at] == ANE_TEXT_NO_TARGET) at++;
    while (data->labels[at] != ANE_TEXT_NO_TARGET) at++;
    return at + 1;
}

size_t ane_text_count_pairs(const ane_data *data) {
    if (data->schema.task != ANE_TASK_TEXT || !data->labels) return 0;
    size_t pairs = 0;
    for (size_t i = 1; i < data->info.samples; i++)
        pairs += data->labels[i] == ANE_TEXT_NO_TARGET && data->labels[i - 1] != ANE_TEXT_NO_TARGET;
    return pairs;
}

size_t ane_text_cut_near(const ane_data *data, size_t wanted) {
    if (!data->labels) return wanted;
    size_t cut = ane_text_pair_end(data, 0);
    while (cut < wanted && ane_text_pair_end(data, cut) <= wanted)
        cut = ane_text_pair_end(data, cut);
    return cut;
}
