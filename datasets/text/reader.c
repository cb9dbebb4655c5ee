// Reads a file of text, with one token to a sample. The last tenth is the test split.
#include <string.h>

#include "ane_train/base/unicode.h"
#include "datasets/readers.h"
#include "datasets/text/records.h"

enum { CODE_POINTS = 0x110000, TEST_PARTS = 10 };

// Drops each carriage return that comes before a line feed.
static void unify_line_ends(ane_text *text) {
    size_t kept = 0;
    for (size_t i = 0; i < text->length; i++) {
        if (text->data[i] == '\n' && kept && text->data[kept - 1] == '\r') kept--;
        text->data[kept++] = text->data[i];
    }
    text->data[text->length = kept] = '\0';
}

// Reads the file as UTF-8 with no byte-order mark. The caller frees *out, even after a failure.
static ane_status read_text(ane_data_stream *input, ane_text *out) {
    const char *source = ane_data_stream_name(input);
    ane_bytes file = {0};
    bool too_long = !ane_data_stream_gzipped(input) &&
                    ane_data_stream_size_bound(input) > ANE_DATA_MAX_TEXT_BYTES;
    if (!too_long) ANE_TRY(ane_data_stream_read_all(input, ANE_DATA_MAX_TEXT_BYTES, &file));
    if (too_long || file.size > ANE_DATA_MAX_TEXT_BYTES) {
        ane_bytes_free(&file);
        return ane_fail(ANE_E_FORMAT, "%s: the text is over the limit of %d MB", source,
                        ANE_DATA_MAX_TEXT_BYTES >> 20);
    }
    size_t mark;
    ane_encoding encoding = ane_encoding_detect(file.data, file.size, &mark);
    if (encoding == ANE_UTF8)
        ane_text_append(out, file.data + mark, file.size - mark);
    else
        ane_utf16_convert(file.data + mark, file.size - mark, encoding, out);
    ane_bytes_free(&file);
    ANE_TRY(ane_text_status(out));
    if (!out->length) return ane_fail(ANE_E_FORMAT, "%s: it holds no text", source);
    unify_line_ends(out);
    return ANE_OK;
}

// Lists the characters of the text that `known` lacks, in the order of their code points.
static ane_status list_new_characters(const ane_text *text, const ane_names *known,
                                      ane_names *out) {
    bool *seen = ane_alloc(CODE_POINTS, sizeof *seen);
    if (!seen) return ANE_E_MEMORY;
    uint32_t highest = 0;
    for (size_t at = 0; at < text->length;) {
        uint32_t code;
        at += ane_utf8_decode(text->data + at, text->length - at, &code);
        seen[code] = true;
        highest = ANE_MAX(highest, code);
    }
    ane_status status = ANE_OK;
    for (uint32_t code = 0; !status && code <= highest; code++) {
        if (!seen[code]) continue;
        char character[ANE_UTF8_LONGEST];
        size_t size = ane_utf8_encode(code, character);
        if (ane_names_find(known, character, size) < 0)
            status = ane_names_add(out, character, size, NULL);
    }
    free(seen);
    return status;
}

// Appends the characters of both splits to the schema's, and gives it a tokenizer of them all.
static ane_status collect_characters(const ane_text *text, ane_data *data) {
    ane_schema *schema = &data->schema;
    ane_names added = {0};
    size_t known = schema->names.count;
    ane_status status = list_new_characters(text, &schema->names, &added);
    if (!status) status = ane_names_add_all(&schema->names, &added);
    if (known && added.count)
        ane_data_note(data, "These characters are new, and are added to the model's %zu: %s.",
                      known, ane_names_phrase(&added).text);
    ane_names_free(&added);
    ANE_TRY(status);
    if (schema->names.count > ANE_DATA_MAX_OUTPUTS)
        return ane_fail(ANE_E_FORMAT, "it has more than the limit of %d different characters",
                        ANE_DATA_MAX_OUTPUTS);
    ane_tokenizer_free(schema->tokenizer);
    return ane_tokenizer_from_characters(&schema->names, &schema->tokenizer);
}

static ane_status tokenize(const char *source, const ane_text *text, ane_data *data,
                           ane_tokens *tokens) {
    ANE_TRY(ane_tokenizer_check_text(text->data, text->length));
    bool records;
    ANE_TRY(ane_text_holds_records(source, text, &records));
    if (!ane_schema_has_bpe(&data->schema)) {
        if (records) ane_data_note(data, "Without a tokenizer, JSON lines are read as plain text.");
        if (!data->schema_given || data->extending) ANE_TRY(collect_characters(text, data));
    } else if (records) {
        return ane_text_read_records(text, data, tokens);
    }
    ANE_TRY(ane_tokenizer_encode(data->schema.tokenizer, text->data, text->length,
                                 ANE_TEMPLATE_START, tokens));
    return tokens->count ? ANE_OK : ane_fail(ANE_E_FORMAT, "none of it has a token");
}

static ane_status keep_split(const char *source, const ane_data_options *options, ane_data *data) {
    ane_split split = options->split;
    size_t all = data->info.samples;
    bool long_enough =
        data->labels ? ane_text_count_pairs(data) >= TEST_PARTS : all >= 2 * TEST_PARTS;
    data->info.has_test_split = long_enough && !options->whole_text;
    if (!data->info.has_test_split)
        return split == ANE_SPLIT_TEST ? ane_data_fail_no_test_split(source) : ANE_OK;
    size_t training = ane_text_cut_near(data, all * (TEST_PARTS - 1) / TEST_PARTS);
    data->info.samples = split == ANE_SPLIT_TEST ? all - training : training;
    if (split == ANE_SPLIT_TRAIN) return ANE_OK;
    ane_data_note(data, "Only the last tenth of the text is used, which is its test split.");
    size_t bytes = data->info.samples * sizeof(int32_t);
    memmove(data->x, ane_data_row(data, training), bytes);
    if (data->labels) memmove(data->labels, data->labels + training, bytes);
    return ANE_OK;
}

ane_status ane_data_read_text(ane_data_stream *input, const ane_data_options *options,
                              ane_data *data) {
    const char *source = ane_data_stream_name(input);
    data->info.format = "text";
    data->schema.task = ANE_TASK_TEXT;
    data->element = ANE_I32;
    data->row_length = 1;
    ane_text text = {0};
    ane_tokens tokens = {0};
    ane_status status = read_text(input, &text);
    if (!status) {
        status = tokenize(source, &text, data, &tokens);
        if (status) ane_set_error("%s: %s", source, ane_last_error());
    }
    ane_text_free(&text);
    data->x = tokens.ids;
    data->info.samples = tokens.count;
    if (tokens.unknown_bytes)
        ane_data_note(data, "The tokenizer has no token for %zu byte%s of the text.",
                      tokens.unknown_bytes, ane_data_plural(tokens.unknown_bytes));
    return status ? status : keep_split(source, options, data);
}

ane_status ane_data_text(const ane_data *data, size_t first, size_t count, char **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(data);
    if (data->schema.task != ANE_TASK_TEXT) return ane_fail(ANE_E_ARGUMENT, "the data is not text");
    if (first > data->info.samples || count > data->info.samples - first)
        return ane_fail(ANE_E_ARGUMENT, "the text has only %zu samples", data->info.samples);
    ane_text text = {0};
    ane_tokenizer_decode(data->schema.tokenizer, ane_data_row(data, first), count, &text);
    ane_status status = ane_text_status(&text);
    if (status) ane_text_free(&text);
    *out = text.data;
    return status;
}
