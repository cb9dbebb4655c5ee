#include "datasets/text/pipeline.h"

#include <string.h>

#include "datasets/text/added_tokens.h"
#include "datasets/text/bpe.h"
#include "datasets/text/pre_tokenizer.h"

struct ane_bpe_pipeline {
    ane_added_tokens added;
    ane_normalizer normalizer;
    ane_pre_tokenizer pre_tokenizer;
    ane_bpe model;
    ane_tokens before, after;  // The template puts these around a text.
};

int32_t ane_bpe_pipeline_size(const ane_bpe_pipeline *pipeline) {
    return (int32_t)(pipeline->model.vocabulary.count + pipeline->added.new_count);
}

const char *ane_bpe_pipeline_name(const ane_bpe_pipeline *pipeline, int32_t id) {
    const ane_names *vocabulary = &pipeline->model.vocabulary;
    if ((size_t)id < vocabulary->count) return vocabulary->items[id];
    const ane_added_tokens *added = &pipeline->added;
    return added->contents.items[added->new_tokens[(size_t)id - vocabulary->count]];
}

int32_t ane_bpe_pipeline_find(const ane_bpe_pipeline *pipeline, const char *token) {
    int32_t position = ane_names_find(&pipeline->added.contents, token, strlen(token));
    if (position >= 0) return pipeline->added.tokens[position].id;
    return ane_names_find(&pipeline->model.vocabulary, token, strlen(token));
}

static ane_status add_template_token(const ane_bpe_pipeline *pipeline, const cJSON *id,
                                     ane_tokens *side) {
    int32_t index = ane_json_index(id, (size_t)ane_bpe_pipeline_size(pipeline));
    if (index >= 0) return ane_tokens_append(side, index);
    return ane_fail(ANE_E_FORMAT, "the post_processor names a token that does not exist");
}

// Reads the template for a single text, which is a list of special tokens around one "Sequence".
static ane_status read_template(const cJSON *json, ane_bpe_pipeline *pipeline) {
    const cJSON *single = ane_json_member(json, "single");
    const cJSON *specials = ane_json_member(json, "special_tokens");
    size_t texts = 0;
    for (const cJSON *item = single ? single->child : NULL; item; item = item->next) {
        if (ane_json_member(item, "Sequence")) {
            texts++;
            continue;
        }
        const char *name = ane_json_text(ane_json_member(item, "SpecialToken"), "id");
        const cJSON *ids = name ? ane_json_member(ane_json_member(specials, name), "ids") : NULL;
        if (!ids || !cJSON_IsArray(ids))
            return ane_fail(ANE_E_FORMAT, "a token of the post_processor's template has no ids");
        for (const cJSON *id = ids->child; id; id = id->next)
            ANE_TRY(add_template_token(pipeline, id, texts ? &pipeline->after : &pipeline->before));
    }
    if (texts == 1) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "the post_processor's template must hold the text once");
}

static ane_status read_post_processor(const cJSON *json, ane_bpe_pipeline *pipeline) {
    // A ByteLevel post-processor changes only the tokens' offsets in the text.
    if (!json || ane_json_text_is(json, "type", "ByteLevel")) return ANE_OK;
    const cJSON *steps = ane_json_member(json, "processors");
    if (ane_json_text_is(json, "type", "Sequence") && cJSON_IsArray(steps)) {
        for (const cJSON *step = steps->child; step; step = step->next)
            ANE_TRY(read_post_processor(step, pipeline));
        return ANE_OK;
    }
    if (pipeline->before.count || pipeline->after.count)
        return ane_fail(ANE_E_FORMAT, "a second post_processor that adds tokens is not supported");
    if (ane_json_text_is(json, "type", "TemplateProcessing")) return read_template(json, pipeline);
    if (!ane_json_text_is(json, "type", "RobertaProcessing"))
        return ane_json_refuse("the post_processor type", ane_json_member(json, "type"));
    // Each of these two is a list of a token's text and its id.
    const cJSON *first = ane_json_member(json, "cls"), *last = ane_json_member(json, "sep");
    ANE_TRY(add_template_token(pipeline, cJSON_GetArrayItem(first, 1), &pipeline->before));
    return add_template_token(pipeline, cJSON_GetArrayItem(last, 1), &pipeline->after);
}

ane_status ane_bpe_pipeline_read(const cJSON *json, ane_bpe_pipeline **out) {
    ane_bpe_pipeline *pipeline = *out = ane_alloc(1, sizeof **out);
    if (!pipeline) return ANE_E_MEMORY;
    static const char *const unsupported[] = {"truncation", "padding"};
    for (size_t i = 0; i < ANE_LENGTH(unsupported); i++)
        if (ane_json_member(json, unsupported[i]))
            return ane_fail(ANE_E_FORMAT, "%s is not supported: set it to null", unsupported[i]);
    ANE_TRY(ane_bpe_read(ane_json_member(json, "model"), &pipeline->model));
    ANE_TRY(ane_normalizer_read(ane_json_member(json, "normalizer"), &pipeline->normalizer));
    ANE_TRY(
        ane_pre_tokenizer_read(ane_json_member(json, "pre_tokenizer"), &pipeline->pre_tokenizer));
    const cJSON *decoder = ane_json_member(json, "decoder");
    if (decoder && !ane_json_text_is(decoder, "type", "ByteLevel"))
        return ane_json_refuse("the decoder type", ane_json_member(decoder, "type"));
    ANE_TRY(ane_added_tokens_read(ane_json_member(json, "added_tokens"),
                                  &pipeline->model.vocabulary, &pipeline->normalizer,
                                  &pipeline->added));
    return read_post_processor(ane_json_member(json, "post_processor"), pipeline);
}

void ane_bpe_pipeline_free(ane_bpe_pipeline *pipeline) {
    if (!pipeline) return;
    ane_added_tokens_free(&pipeline->added);
    ane_pre_tokenizer_free(&pipeline->pre_tokenizer);
    ane_bpe_free(&pipeline->model);
    ane_tokens_free(&pipeline->before);
    ane_tokens_free(&pipeline->after);
    free(pipeline);
}

typedef struct {
    const ane_bpe_pipeline *pipeline;
    ane_tokens *out;
    ane_bpe_scratch scratch;
    ane_text normalized;
} encoding;

typedef ane_status (*text_encoder)(encoding *run, const char *text, size_t length);

static ane_status encode_word(void *context, const char *word, size_t length) {
    encoding *run = context;
    return ane_bpe_encode_word(&run->pipeline->model, word, length, &run->scratch, run->out);
}

static ane_status encode_words(encoding *run, const char *text, size_t length) {
    return ane_pre_tokenizer_run(&run->pipeline->pre_tokenizer, text, length, encode_word, run);
}

// Encodes the added tokens in the text, and gives the text between them to `encode_rest`.
static ane_status encode_added(encoding *run, bool normalized, const char *text, size_t length,
                               text_encoder encode_rest) {
    for (size_t at = 0; at < length;) {
        ane_added_match match =
            ane_added_tokens_find(&run->pipeline->added, normalized, text, length, at);
        if (match.start > at) ANE_TRY(encode_rest(run, text + at, match.start - at));
        if (match.id >= 0) ANE_TRY(ane_tokens_append(run->out, match.id));
        at = match.end;
    }
    return ANE_OK;
}

static ane_status normalize_and_encode(encoding *run, const char *text, size_t length) {
    if (!run->pipeline->normalizer.count)
        return encode_added(run, true, text, length, encode_words);
    ANE_TRY(ane_normalizer_apply(&run->pipeline->normalizer, text, length, &run->normalized));
    return encode_added(run, true, run->normalized.data, run->normalized.length, encode_words);
}

static ane_status append_all(const ane_tokens *more, ane_tokens *out) {
    for (size_t i = 0; i < more->count; i++) ANE_TRY(ane_tokens_append(out, more->ids[i]));
    return ANE_OK;
}

ane_status ane_bpe_pipeline_encode(const ane_bpe_pipeline *pipeline, const char *text,
                                   size_t length, unsigned template_parts, ane_tokens *out) {
    if (template_parts & ANE_TEMPLATE_START) ANE_TRY(append_all(&pipeline->before, out));
    encoding run = {.pipeline = pipeline, .out = out};
    ane_status status = encode_added(&run, false, text, length, normalize_and_encode);
    ane_bpe_scratch_free(&run.scratch);
    ane_text_free(&run.normalized);
    if (!status && template_parts & ANE_TEMPLATE_END) status = append_all(&pipeline->after, out);
    return status;
}

void ane_bpe_pipeline_decode(const ane_bpe_pipeline *pipeline, int32_t id, ane_text *out) {
    if ((size_t)id < pipeline->model.vocabulary.count)
        ane_bpe_decode(&pipeline->model, id, out);
    else
        ane_text_printf(out, "%s", ane_bpe_pipeline_name(pipeline, id));
}
