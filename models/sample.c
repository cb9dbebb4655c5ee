// Writes text with a trained model, a token at a time.
#include <math.h>
#include <string.h>

#include "ane_train/base/config.h"
#include "ane_train/base/random.h"
#include "ane_train/base/unicode.h"
#include "models/decoder.h"

typedef struct {
    float probability;
    int32_t token;
} candidate;

typedef struct {
    ane_model *model;
    ane_sample_options options;
    // The model sees the latest `count` tokens, at most `limit`. A decoder has read `read` of them.
    int32_t *tokens;
    int count, limit, read;
    // One of these gives the logits. The second is a copy of the model that runs whole windows.
    ane_decoder *decoder;
    ane_model *one_row;
    float *logits;
    candidate *candidates;
    ane_text text;
    ane_text unfinished;  // These bytes have been decoded, but are not yet in the text.
} sampler;

void ane_sample_options_init(ane_sample_options *options, size_t size) {
    static const ane_sample_options defaults = {.length = 200, .temperature = 1, .top_p = 1};
    ane_sized_init(options, size, &defaults, sizeof defaults);
}

static ane_status encode_characters(const ane_names *characters, const char *prompt,
                                    ane_tokens *out) {
    const char *end = prompt + strlen(prompt);
    for (size_t length; prompt < end; prompt += length) {
        uint32_t code;
        length = ane_utf8_decode(prompt, (size_t)(end - prompt), &code);
        int32_t token = ane_names_find(characters, prompt, length);
        if (token < 0)
            return ane_fail(ANE_E_ARGUMENT, "the prompt has %s, which is not in the training text",
                            ane_data_quote(prompt, length).text);
        ANE_TRY(ane_tokens_append(out, token));
    }
    return ANE_OK;
}

// Without a prompt, the text starts as if after another text, or for characters after a line break.
static ane_status encode_prompt(const ane_schema *schema, const char *prompt, ane_tokens *out) {
    bool bpe = ane_schema_has_bpe(schema);
    if (!ane_utf8_valid(prompt, strlen(prompt)))
        return ane_fail(ANE_E_ARGUMENT, "the prompt is not valid UTF-8");
    if (bpe)
        ANE_TRY(ane_tokenizer_encode(schema->tokenizer, prompt, strlen(prompt), ANE_TEMPLATE_START,
                                     out));
    else
        ANE_TRY(encode_characters(&schema->names, prompt, out));
    if (out->count) return ANE_OK;
    int32_t start =
        bpe ? ane_tokenizer_end(schema->tokenizer) : ane_names_find(&schema->names, "\n", 1);
    return ane_tokens_append(out, ANE_MAX(start, 0));
}

// Copies the model with a batch of 1, since a pass computes every row and sampling needs only one.
static ane_status copy_for_one_row(const ane_model *model, ane_model **out) {
    ane_config config = model->config;
    config.batch = 1;
    if (!model->session->on_device) config.backend = ANE_BACKEND_CPU;
    ANE_TRY(ane_model_create_like(model, &config, out));
    const ane_store *store = model->session->store;
    for (size_t i = 0; i < store->count; i++) {
        float *values = ane_alloc(store->parameters[i].info.count, sizeof *values);
        if (!values) return ANE_E_MEMORY;
        ane_store_read(&store->parameters[i], ANE_STORE_VALUE, values);
        ane_store_write(&(*out)->session->store->parameters[i], ANE_STORE_VALUE, values);
        free(values);
    }
    ane_session_set_training((*out)->session, false);
    return ANE_OK;
}

// A transformer gets a decoder, unless the config insists on a device, which runs whole windows.
static ane_status choose_method(sampler *self, size_t prompt_tokens) {
    ane_model *model = self->model;
    ane_transformer transformer;
    ANE_TRY(ane_transformer_parse(model->spec, &transformer));
    self->limit = model->config.window;
    ane_backend backend = model->config.backend;
    if (!transformer.family || backend == ANE_BACKEND_ANE || backend == ANE_BACKEND_SIM)
        return copy_for_one_row(model, &self->one_row);
    if (!transformer.positions) transformer.positions = model->config.window;
    self->limit =
        (int)ANE_MIN((size_t)transformer.positions, prompt_tokens + (size_t)self->options.length);
    return ane_decoder_create(model, &transformer, self->limit, &self->decoder);
}

static ane_status start(sampler *self, const ane_tokens *prompt) {
    ANE_TRY(choose_method(self, prompt->count));
    self->tokens = ane_alloc((size_t)self->limit, sizeof *self->tokens);
    self->logits = ane_alloc(self->model->width, sizeof *self->logits);
    self->candidates = ane_alloc(self->model->width, sizeof *self->candidates);
    if (!self->tokens || !self->logits || !self->candidates) return ANE_E_MEMORY;
    self->count = (int)ANE_MIN(prompt->count, (size_t)self->limit);
    memcpy(self->tokens, prompt->ids + prompt->count - self->count,
           (size_t)self->count * sizeof *self->tokens);
    if (prompt->count > (size_t)self->limit && ane_schema_has_bpe(&self->model->schema))
        ane_session_notify(self->model->session,
                           "the prompt has %zu tokens, of which the model sees the last %d",
                           prompt->count, self->limit);
    return ANE_OK;
}

// Once the model sees all that it can, old tokens must go. That moves the others, so a decoder has
// to read them again. A model of characters is small and loses one; any other loses half at once.
static void remember(sampler *self, int32_t token) {
    if (self->count == self->limit) {
        bool halve = self->decoder && ane_schema_has_bpe(&self->model->schema);
        int lost = halve ? (self->limit + 1) / 2 : 1;
        self->count -= lost;
        self->read = 0;
        memmove(self->tokens, self->tokens + lost, (size_t)self->count * sizeof *self->tokens);
    }
    self->tokens[self->count++] = token;
}

// Causal attention ignores the positions of the window after the latest token.
static ane_status run_window(sampler *self, const float **logits) {
    ane_model *model = self->one_row;
    const ane_pass_info *pass;
    ANE_TRY(ane_session_write_indices(model->session, "x", self->tokens, (size_t)self->limit));
    ANE_TRY(ane_session_forward(model->session, &pass));
    if (pass->overflowed) return ane_fail(ANE_E_DIVERGED, "the model's outputs overflow");
    *logits = model->outputs + (size_t)(self->count - 1) * model->width;
    return ane_model_read_outputs(model, 1);
}

static ane_status compute_logits(sampler *self) {
    const float *logits;
    if (self->decoder)
        ANE_TRY(ane_decoder_read(self->decoder, self->tokens, self->read, self->count, &logits));
    else
        ANE_TRY(run_window(self, &logits));
    self->read = self->count;
    for (size_t i = 0; i < self->model->width; i++) {
        if (!isfinite(logits[i])) return ane_fail(ANE_E_DIVERGED, "the model's outputs overflow");
        self->logits[i] = logits[i];
    }
    return ANE_OK;
}

static int likelier_first(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    if (a->probability != b->probability) return a->probability < b->probability ? 1 : -1;
    return a->token - b->token;
}

// Keeps the top_k likeliest candidates, and of those the fewest that have the share top_p of their
// probability. Returns their number, and leaves the sum of their probabilities in *sum.
static size_t keep_likeliest(const ane_sample_options *options, candidate *candidates, size_t count,
                             float *sum) {
    qsort(candidates, count, sizeof *candidates, likelier_first);
    if (options->top_k) count = ANE_MIN(count, (size_t)options->top_k);
    double all = 0, kept_sum = 0;
    for (size_t i = 0; i < count; i++) all += candidates[i].probability;
    size_t kept = 0;
    while (kept < count && kept_sum < options->top_p * all)
        kept_sum += candidates[kept++].probability;
    *sum = (float)kept_sum;
    return kept;
}

static int32_t draw(sampler *self, float uniform) {
    const ane_sample_options *options = &self->options;
    size_t count = self->model->width;
    int32_t likeliest = (int32_t)ane_model_argmax(self->logits, count);
    if (options->temperature == 0) return likeliest;
    ane_model_softmax(self->logits, count, options->temperature);
    for (size_t i = 0; i < count; i++)
        self->candidates[i] = (candidate){self->logits[i], (int32_t)i};
    float sum = 1;
    if (options->top_k || options->top_p < 1)
        count = keep_likeliest(options, self->candidates, count, &sum);
    uniform *= sum;
    for (size_t i = 0; i < count; i++)
        if ((uniform -= self->candidates[i].probability) < 0) return self->candidates[i].token;
    return likeliest;  // Rounding left the sum just under 1.
}

// Returns the size of a character that is not valid: its first byte, and those that continue it.
static size_t broken_length(const char *bytes, size_t size) {
    size_t length = 1;
    if ((uint8_t)bytes[0] < 0xC2) return length;
    while (length < ANE_MIN(size, ANE_UTF8_LONGEST) && ((uint8_t)bytes[length] & 0xC0) == 0x80)
        length++;
    return length;
}

// Moves the whole characters of `unfinished` to the text, and shows them to the caller. A token may
// end within a character, whose start then waits unless this is the `last` call. Bytes that are not
// UTF-8, and a NUL, become the replacement character. Returns whether the caller wants more.
static bool emit(sampler *self, bool last) {
    ane_text *bytes = &self->unfinished;
    size_t done = 0, shown = self->text.length;
    for (size_t length; done < bytes->length; done += length) {
        const char *next = bytes->data + done;
        size_t left = bytes->length - done;
        uint32_t code;
        length = ane_utf8_decode(next, left, &code);
        if (!length || !code) {
            length = broken_length(next, left);
            if (length == left && length < ANE_UTF8_LONGEST && !last) break;
            code = ANE_REPLACEMENT_CHARACTER;
        }
        ane_utf8_append(&self->text, code);
    }
    bytes->length -= done;
    if (done) memmove(bytes->data, bytes->data + done, bytes->length);
    if (!self->options.on_text || self->text.length == shown) return true;
    return self->options.on_text(self->options.context, self->text.data + shown);
}

static ane_status write_text(sampler *self) {
    const ane_tokenizer *tokenizer = self->model->schema.tokenizer;
    uint64_t key = ane_random(self->options.seed, ANE_STREAM_SAMPLE);
    bool wanted = true;
    ane_text_append(&self->text, "", 0);
    for (int i = 0; wanted && i < self->options.length; i++) {
        ANE_TRY(compute_logits(self));
        int32_t token = draw(self, ane_random_uniform(key, (uint64_t)i));
        if (token == ane_tokenizer_end(tokenizer) && !self->options.ignore_end) break;
        ane_tokenizer_decode(tokenizer, &token, 1, &self->unfinished);
        wanted = emit(self, false);
        remember(self, token);
    }
    if (wanted) emit(self, true);
    ANE_TRY(ane_text_status(&self->unfinished));
    return ane_text_status(&self->text);
}

static ane_status check_options(const ane_sample_options *options) {
    if (options->length < 0 || !(options->temperature >= 0 && isfinite(options->temperature)))
        return ane_fail(ANE_E_ARGUMENT, "the length and the temperature must be 0 or more");
    if (options->top_k < 0)
        return ane_fail(ANE_E_ARGUMENT, "top_k must be 0 or more, not %d", options->top_k);
    if (!(options->top_p > 0 && options->top_p <= 1))
        return ane_fail(ANE_E_ARGUMENT, "top_p must be above 0 and at most 1, not %g",
                        options->top_p);
    return ANE_OK;
}

ane_status ane_model_sample_with(ane_model *model, const char *prompt,
                                 const ane_sample_options *options, const char **out) {
    if (out) *out = NULL;
    ANE_REQUIRE(model);
    if (model->schema.task != ANE_TASK_TEXT)
        return ane_fail(ANE_E_ARGUMENT, "only a model trained on text can write it");
    sampler self = {.model = model, .options = ane_sample_options_default()};
    ANE_TRY(ane_sized_read(options, &self.options, sizeof self.options, "ane_sample_options"));
    ANE_TRY(check_options(&self.options));
    ane_tokens encoded = {0};
    ane_status status = encode_prompt(&model->schema, prompt ? prompt : "", &encoded);
    if (!status) status = start(&self, &encoded);
    if (!status) status = write_text(&self);
    ane_tokens_free(&encoded);
    ane_decoder_free(self.decoder);
    ane_model_free(self.one_row);
    free(self.tokens);
    free(self.logits);
    free(self.candidates);
    ane_text_free(&self.unfinished);
    ane_text_free(status ? &self.text : &model->sampled);
    if (status) return status;
    model->sampled = self.text;
    if (out) *out = self.text.data;
    return ANE_OK;
}

ane_status ane_model_sample(ane_model *model, const char *prompt, int length, float temperature,
                            uint64_t seed, const char **out) {
    ANE_REQUIRE(out);
    ane_sample_options options = ane_sample_options_default();
    options.length = length;
    options.temperature = temperature;
    options.seed = seed;
    return ane_model_sample_with(model, prompt, &options, out);
}
