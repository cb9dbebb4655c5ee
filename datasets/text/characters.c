// Reads text, with one character to a sample. The last tenth is the test split.
#include <string.h>

#include "ane_train/base/unicode.h"
#include "datasets/readers.h"

enum { CODE_POINTS = 0x110000, TEST_PARTS = 10 };

static ane_status fail_at(const char *source, const int32_t *codes, size_t index, const char *what,
                          const char *why) {
    size_t line = 1, column = 1;
    for (size_t i = 0; i < index; i++) {
        line += codes[i] == '\n';
        column = codes[i] == '\n' ? 1 : column + 1;
    }
    return ane_fail(ANE_E_FORMAT, "%s: line %zu, column %zu: %s %s", source, line, column, what,
                    why);
}

// Stores the text's code points in `data->x`. A carriage return before a line feed is dropped.
static ane_status decode(const char *source, const char *text, size_t length, ane_data *data) {
    int32_t *codes = data->x = ane_alloc(length, sizeof *codes);
    if (!codes) return ANE_E_MEMORY;
    size_t count = 0;
    for (size_t at = 0, size; at < length; at += size) {
        uint32_t code;
        size = ane_utf8_decode(text + at, length - at, &code);
        if (!size || !code) return fail_at(source, codes, count, "this", "is not UTF-8 text");
        if (code == '\n' && count && codes[count - 1] == '\r') count--;
        codes[count++] = (int32_t)code;
    }
    data->info.samples = count;
    return count ? ANE_OK : ane_fail(ANE_E_FORMAT, "%s: it holds no text", source);
}

static ane_status read_codes(ane_data_stream *input, ane_data *data) {
    const char *source = ane_data_stream_name(input);
    ane_bytes file = {0};
    bool too_long = !ane_data_stream_gzipped(input) &&
                    ane_data_stream_size_bound(input) > ANE_DATA_MAX_TEXT_BYTES;
    if (!too_long) ANE_TRY(ane_data_stream_read_all(input, ANE_DATA_MAX_TEXT_BYTES, &file));
    ane_status status = ANE_OK;
    size_t mark;
    ane_encoding encoding = ane_encoding_detect(file.data, file.size, &mark);
    ane_text converted = {0};
    if (too_long || file.size > ANE_DATA_MAX_TEXT_BYTES) {
        status = ane_fail(ANE_E_FORMAT, "%s: the text is over the limit of %d MB", source,
                          ANE_DATA_MAX_TEXT_BYTES >> 20);
    } else if (encoding == ANE_UTF8) {
        status = decode(source, (const char *)file.data + mark, file.size - mark, data);
    } else {
        ane_utf16_convert(file.data + mark, file.size - mark, encoding, &converted);
        status = ane_text_status(&converted);
        if (!status) status = decode(source, converted.data, converted.length, data);
    }
    ane_text_free(&converted);
    ane_bytes_free(&file);
    return status;
}

// Adds the characters of both splits to the schema, in the order of their code points.
static ane_status collect_characters(const char *source, ane_data *data, int32_t *seen) {
    const int32_t *codes = data->x;
    int32_t highest = 0;
    for (size_t i = 0; i < data->info.samples; i++) {
        seen[codes[i]] = 1;
        highest = ANE_MAX(highest, codes[i]);
    }
    ane_names *names = &data->schema.names;
    for (int32_t code = 0; code <= highest; code++) {
        char character[ANE_UTF8_LONGEST];
        if (seen[code])
            ANE_TRY(
                ane_names_add(names, character, ane_utf8_encode((uint32_t)code, character), NULL));
    }
    if (names->count <= ANE_DATA_MAX_OUTPUTS) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "%s: it has more than the limit of %d different characters",
                    source, ANE_DATA_MAX_OUTPUTS);
}

// Replaces each code point in `data->x` by its token. `tokens` is scratch space, with an entry for
// every code point.
static ane_status tokenise(const char *source, ane_data *data, int32_t *tokens) {
    const ane_names *names = &data->schema.names;
    for (size_t i = 0; i < names->count; i++) {
        uint32_t code;
        ane_utf8_decode(names->items[i], strlen(names->items[i]), &code);
        tokens[code] = (int32_t)i + 1;
    }
    int32_t *codes = data->x;
    for (size_t i = 0; i < data->info.samples; i++) {
        if (tokens[codes[i]]) continue;
        char character[ANE_UTF8_LONGEST];
        size_t size = ane_utf8_encode((uint32_t)codes[i], character);
        return fail_at(source, codes, i, ane_quote(character, size).text,
                       "does not occur in the training text");
    }
    for (size_t i = 0; i < data->info.samples; i++) codes[i] = tokens[codes[i]] - 1;
    return ANE_OK;
}

static ane_status keep_split(const char *source, ane_split split, ane_data *data) {
    size_t all = data->info.samples, training = all * (TEST_PARTS - 1) / TEST_PARTS;
    data->info.has_test_split = all >= 2 * TEST_PARTS;
    if (!data->info.has_test_split)
        return split == ANE_SPLIT_TEST ? ane_data_fail_no_test_split(source) : ANE_OK;
    data->info.samples = split == ANE_SPLIT_TEST ? all - training : training;
    if (split == ANE_SPLIT_TEST)
        memmove(data->x, ane_data_row(data, training), (all - training) * sizeof(int32_t));
    return ANE_OK;
}

ane_status ane_data_read_text(ane_data_stream *input, const ane_data_options *options,
                              ane_data *data) {
    const char *source = ane_data_stream_name(input);
    data->info.format = "text";
    data->schema.task = ANE_TASK_TEXT;
    data->element = ANE_I32;
    data->row_length = 1;
    ANE_TRY(read_codes(input, data));
    int32_t *tokens = ane_alloc(CODE_POINTS, sizeof *tokens);
    if (!tokens) return ANE_E_MEMORY;
    ane_status status = data->schema_given ? ANE_OK : collect_characters(source, data, tokens);
    if (!status) status = tokenise(source, data, tokens);
    free(tokens);
    return status ? status : keep_split(source, options->split, data);
}
