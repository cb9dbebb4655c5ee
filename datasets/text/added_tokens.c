#include "datasets/text/added_tokens.h"

#include <string.h>
#include <utf8proc.h>

#include "ane_train/base/unicode.h"

enum { LONGEST_TOKEN = 256 };
// In the trie, a node at which a token ends maps this, in place of a byte, to the token's position.
enum { TOKEN_HERE = 256 };

static ane_status read_token(const cJSON *json, const ane_names *vocabulary,
                             ane_added_tokens *added) {
    const char *content = ane_json_text(json, "content");
    size_t length = content ? strlen(content) : 0;
    if (!length || length > LONGEST_TOKEN || !ane_utf8_valid(content, length))
        return ane_fail(ANE_E_FORMAT, "its content must be from 1 to %d bytes of UTF-8",
                        LONGEST_TOKEN);
    if (ane_names_find(&added->contents, content, length) >= 0)
        return ane_fail(ANE_E_FORMAT, "%s is listed twice", ane_data_quote(content, length).text);
    int32_t position;
    ANE_TRY(ane_names_add(&added->contents, content, length, &position));
    ane_added_token *token = &added->tokens[position];
    token->id = ane_names_find(vocabulary, content, length);
    if (token->id < 0) {
        token->id = (int32_t)(vocabulary->count + added->new_count);
        added->new_tokens[added->new_count++] = position;
    }
    if (ane_json_index(ane_json_member(json, "id"), INT32_MAX) != token->id)
        return ane_fail(ANE_E_FORMAT, "%s should have the id %d",
                        ane_data_quote(content, length).text, token->id);
    ANE_TRY(ane_json_flag(json, "single_word", &token->single_word));
    ANE_TRY(ane_json_flag(json, "lstrip", &token->lstrip));
    ANE_TRY(ane_json_flag(json, "rstrip", &token->rstrip));
    return ane_json_flag(json, "normalized", &token->normalized);
}

// Replaces `out` by the text that is searched for to find the token at `position`.
static ane_status searched_text(const ane_added_tokens *added, size_t position,
                                const ane_normalizer *normalizer, ane_text *out) {
    static const ane_normalizer none = {0};
    const char *content = added->contents.items[position];
    return ane_normalizer_apply(added->tokens[position].normalized ? normalizer : &none, content,
                                strlen(content), out);
}

static ane_status build_trie(ane_added_tokens *added, const ane_normalizer *normalizer,
                             ane_text *text) {
    size_t entries = 0;
    for (size_t i = 0; i < added->contents.count; i++) {
        ANE_TRY(searched_text(added, i, normalizer, text));
        entries += text->length + 1;
    }
    ANE_TRY(ane_pair_map_create(entries, &added->trie));
    int32_t nodes = 2;
    for (size_t i = 0; i < added->contents.count; i++) {
        ANE_TRY(searched_text(added, i, normalizer, text));
        int32_t node = added->tokens[i].normalized;
        for (size_t at = 0; at < text->length; at++) {
            uint8_t byte = (uint8_t)text->data[at];
            if (ane_pair_map_get(&added->trie, node, byte) < 0)
                ane_pair_map_set(&added->trie, node, byte, nodes++);
            node = ane_pair_map_get(&added->trie, node, byte);
        }
        ane_pair_map_set(&added->trie, node, TOKEN_HERE, (int32_t)i);
    }
    return ANE_OK;
}

ane_status ane_added_tokens_read(const cJSON *json, const ane_names *vocabulary,
                                 const ane_normalizer *normalizer, ane_added_tokens *out) {
    *out = (ane_added_tokens){0};
    if (json && !cJSON_IsArray(json)) return ane_fail(ANE_E_FORMAT, "added_tokens is not a list");
    size_t count = (size_t)cJSON_GetArraySize(json), number = 1;
    out->tokens = ane_alloc(count, sizeof *out->tokens);
    out->new_tokens = ane_alloc(count, sizeof *out->new_tokens);
    if (!out->tokens || !out->new_tokens) return ANE_E_MEMORY;
    for (const cJSON *token = json ? json->child : NULL; token; token = token->next, number++) {
        ane_status status = read_token(token, vocabulary, out);
        if (status) return ane_fail(status, "added token %zu: %s", number, ane_last_error());
    }
    ane_text text = {0};
    ane_status status = build_trie(out, normalizer, &text);
    ane_text_free(&text);
    return status;
}

void ane_added_tokens_free(ane_added_tokens *added) {
    ane_names_free(&added->contents);
    free(added->tokens);
    free(added->new_tokens);
    free(added->trie.entries);
}

static bool is_white_space(uint32_t code) {
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)code);
    return (code >= '\t' && code <= '\r') || code == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

// Returns whether the character is a letter, a mark, a digit, or a connector such as "_".
static bool is_word_character(uint32_t code) {
    enum { NON_JOINER = 0x200C, JOINER = 0x200D };
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || code == NON_JOINER || code == JOINER;
}

// Returns the size of the character at `at` if there is one and it passes the test, or else 0.
static size_t size_after(const char *text, size_t length, size_t at, bool (*test)(uint32_t)) {
    if (at == length) return 0;
    uint32_t code;
    size_t size = ane_utf8_decode(text + at, length - at, &code);
    return test(code) ? size : 0;
}

// Does the same for the character that ends at `at`.
static size_t size_before(const char *text, size_t at, bool (*test)(uint32_t)) {
    if (!at) return 0;
    size_t start = at - 1;
    while ((text[start] & 0xC0) == 0x80) start--;
    return size_after(text, at, start, test);
}

// Returns the longest token that starts at `start`, or NULL, and sets *end to where it ends.
static const ane_added_token *longest_at(const ane_added_tokens *added, int32_t root,
                                         const char *text, size_t length, size_t start,
                                         size_t *end) {
    const ane_added_token *longest = NULL;
    int32_t node = root;
    for (size_t at = start; at < length; at++) {
        node = ane_pair_map_get(&added->trie, node, (uint8_t)text[at]);
        if (node < 0) break;
        int32_t position = ane_pair_map_get(&added->trie, node, TOKEN_HERE);
        if (position < 0) continue;
        longest = &added->tokens[position];
        *end = at + 1;
    }
    return longest;
}

ane_added_match ane_added_tokens_find(const ane_added_tokens *added, bool normalized,
                                      const char *text, size_t length, size_t from) {
    for (size_t start = from, end, size; start < length; start = end) {
        end = start + 1;
        const ane_added_token *token = longest_at(added, normalized, text, length, start, &end);
        if (!token) continue;
        if (token->single_word && (size_before(text, start, is_word_character) ||
                                   size_after(text, length, end, is_word_character)))
            continue;
        while (token->lstrip && start > from && (size = size_before(text, start, is_white_space)))
            start -= size;
        while (token->rstrip && (size = size_after(text, length, end, is_white_space))) end += size;
        return (ane_added_match){start, end, token->id};
    }
    return (ane_added_match){length, length, -1};
}
