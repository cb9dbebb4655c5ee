// Writes text with a trained model, a character at a time.
#include <math.h>
#include <string.h>

#include "ane_train/base/random.h"
#include "ane_train/base/unicode.h"
#include "models/model.h"

typedef struct {
    // The latest `count` tokens start the window. Causal attention ignores the positions after
    // them.
    int32_t *tokens;
    size_t count, window;
} history;

static void remember(history *seen, int32_t token) {
    if (seen->count < seen->window)
        seen->count++;
    else
        for (size_t i = 1; i < seen->count; i++) seen->tokens[i - 1] = seen->tokens[i];
    seen->tokens[seen->count - 1] = token;
}

static ane_status read_prompt(const ane_names *characters, const char *prompt, history *seen) {
    const char *end = prompt + strlen(prompt);
    for (size_t length; prompt < end; prompt += length) {
        uint32_t code;
        length = ane_utf8_decode(prompt, (size_t)(end - prompt), &code);
        if (!length) return ane_fail(ANE_E_ARGUMENT, "the prompt is not valid UTF-8");
        int32_t token = ane_names_find(characters, prompt, length);
        if (token < 0)
            return ane_fail(ANE_E_ARGUMENT, "the prompt has %s, which is not in the training text",
                            ane_quote(prompt, length).text);
        remember(seen, token);
    }
    // Without a prompt, the text starts as if after a line break.
    if (!seen->count) remember(seen, ANE_MAX(ane_names_find(characters, "\n", 1), 0));
    return ANE_OK;
}

static size_t draw(float *logits, size_t count, float temperature, float uniform) {
    size_t likeliest = ane_model_argmax(logits, count);
    if (temperature == 0) return likeliest;
    ane_model_softmax(logits, count, temperature);
    for (size_t i = 0; i < count; i++)
        if ((uniform -= logits[i]) < 0) return i;
    return likeliest;  // Rounding left the sum just under 1.
}

static ane_status write_text(ane_model *model, history *seen, int length, float temperature,
                             uint64_t key, ane_text *text) {
    ane_session_set_training(model->session, false);
    for (int i = 0; i < length; i++) {
        const ane_pass_info *pass;
        ANE_TRY(ane_session_write_indices(model->session, "x", seen->tokens, seen->window));
        ANE_TRY(ane_session_forward(model->session, &pass));
        if (pass->overflowed) return ane_fail(ANE_E_DIVERGED, "the model's outputs overflow");
        ANE_TRY(ane_model_read_outputs(model, 1));
        float *logits = model->outputs + (seen->count - 1) * model->width;
        size_t token =
            draw(logits, model->width, temperature, ane_random_uniform(key, (uint64_t)i));
        ane_text_printf(text, "%s", model->schema.names.items[token]);
        remember(seen, (int32_t)token);
    }
    return ane_text_status(text);
}

// Copies the model with a batch of 1, since a pass computes every row and sampling needs only one.
static ane_status copy_for_one_row(const ane_model *model, ane_model **out) {
    ane_config config = model->config;
    config.batch = 1;
    if (!model->session->on_device) config.backend = ANE_BACKEND_CPU;
    ANE_TRY(ane_model_from_schema(model->schema_text, &config, out));
    float *weights = ane_alloc(ane_session_parameter_count(model->session), sizeof *weights);
    if (!weights) return ANE_E_MEMORY;
    ane_session_get_arrays(model->session, ANE_STORE_VALUE, weights);
    ane_session_set_arrays((*out)->session, ANE_STORE_VALUE, weights);
    free(weights);
    return ANE_OK;
}

ane_status ane_model_sample(ane_model *model, const char *prompt, int length, float temperature,
                            uint64_t seed, const char **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(model);
    if (model->schema.task != ANE_TASK_TEXT)
        return ane_fail(ANE_E_ARGUMENT, "only a model trained on text can write it");
    if (length < 0 || !(temperature >= 0 && isfinite(temperature)))
        return ane_fail(ANE_E_ARGUMENT, "the length and the temperature must be 0 or more");
    history seen = {ane_alloc(model->per_row, sizeof(int32_t)), 0, model->per_row};
    ane_model *one_row = NULL;
    ane_text text = {0};
    ane_text_append(&text, "", 0);
    ane_status status = seen.tokens ? ANE_OK : ANE_E_MEMORY;
    if (!status) status = read_prompt(&model->schema.names, prompt ? prompt : "", &seen);
    if (!status) status = copy_for_one_row(model, &one_row);
    if (!status)
        status = write_text(one_row, &seen, length, temperature,
                            ane_random(seed, ANE_STREAM_SAMPLE), &text);
    ane_model_free(one_row);
    free(seen.tokens);
    ane_text_free(status ? &text : &model->sampled);
    if (status) return status;
    model->sampled = text;
    *out = text.data;
    return ANE_OK;
}
