// Turns text into tokens and back, either by characters or by byte-level BPE. A tokenizer does not
// change once it is made, so threads may share it.
#pragma once

#include "ane_train/base/text.h"
#include "datasets/names.h"

struct cJSON;
typedef struct ane_tokenizer ane_tokenizer;

// A list of tokens that grows. Start it as {0}.
typedef struct {
    int32_t *ids;
    size_t count, capacity;
    // This counts the bytes of text that a BPE vocabulary had no token for. As in the `tokenizers`
    // library, they are left out or become the unknown token.
    size_t unknown_bytes;
} ane_tokens;

ane_status ane_tokens_append(ane_tokens *tokens, int32_t id);
void ane_tokens_free(ane_tokens *tokens);

// Token i is the character `characters->items[i]`.
ane_status ane_tokenizer_from_characters(const ane_names *characters, ane_tokenizer **out);
// Reads a folder's tokenizer.json, and takes the end token from the settings files beside it.
ane_status ane_tokenizer_open(const char *folder, ane_tokenizer **out);
// Reads the contents of a tokenizer.json. `end` is the end token, or -1 for none.
ane_status ane_tokenizer_from_json(const struct cJSON *json, int32_t end, ane_tokenizer **out);
void ane_tokenizer_free(ane_tokenizer *tokenizer);

// A tokenizer's template may put tokens before and after a text, such as Llama's start token.
// These flags ask for them.
enum { ANE_TEMPLATE_START = 1, ANE_TEMPLATE_END = 2 };

// Fails, giving the line and the column, unless the text is UTF-8 without a NUL.
ane_status ane_tokenizer_check_text(const char *text, size_t length);
// Appends the tokens of some UTF-8 text. A failure's message gives the line and the column.
ane_status ane_tokenizer_encode(const ane_tokenizer *tokenizer, const char *text, size_t length,
                                unsigned template_parts, ane_tokens *out);
// Appends the bytes of the tokens. A BPE token may hold only part of a character. An id that the
// tokenizer lacks gives no bytes, since a model may have spare outputs.
void ane_tokenizer_decode(const ane_tokenizer *tokenizer, const int32_t *ids, size_t count,
                          ane_text *out);

// Returns the number of tokens. Their ids count from 0.
int32_t ane_tokenizer_size(const ane_tokenizer *tokenizer);
// Returns a token's character, or its text as tokenizer.json writes it.
const char *ane_tokenizer_name(const ane_tokenizer *tokenizer, int32_t id);
// Returns the token that ends a text, or -1 if there is none.
int32_t ane_tokenizer_end(const ane_tokenizer *tokenizer);
// Returns the tokenizer.json without its white space, or NULL for a tokenizer of characters.
const char *ane_tokenizer_json(const ane_tokenizer *tokenizer);
