#include "datasets/text/pre_tokenizer.h"

#include "ane_train/base/memory.h"
#include "ane_train/base/unicode.h"
#include "datasets/text/byte_alphabet.h"

typedef struct {
    const ane_pre_tokenizer *pre_tokenizer;
    ane_word_visitor visit;
    void *context;
    pcre2_match_data *match;
    // Each of these holds the piece that the one step of its kind last gave.
    ane_text prefixed;
    char *spelled;
    size_t spelled_capacity;
} splitter;

// The state of one split step as it goes through a text. The text is seen as spans, each of which
// is a match or lies between matches. The piece from `start` to `end` may yet gain the next span.
typedef struct {
    size_t step;
    const char *text;
    size_t start, end;
    bool ends_in_match;
} open_piece;

static ane_status run_step(splitter *run, size_t step, const char *text, size_t length);

static bool spans_join(ane_split_behavior behavior, bool first_matches, bool second_matches) {
    switch (behavior) {
        case ANE_MATCHES_CONTIGUOUS: return first_matches == second_matches;
        case ANE_MATCHES_WITH_PREVIOUS: return !first_matches && second_matches;
        case ANE_MATCHES_WITH_NEXT: return first_matches && !second_matches;
        case ANE_MATCHES_ISOLATED:
        case ANE_MATCHES_REMOVED: break;
    }
    return false;
}

// Passes the piece on to the next step, and starts a new one.
static ane_status close_piece(splitter *run, open_piece *piece) {
    size_t start = piece->start;
    piece->start = piece->end;
    if (run->pre_tokenizer->steps[piece->step].behavior == ANE_MATCHES_REMOVED &&
        piece->ends_in_match)
        return ANE_OK;
    return run_step(run, piece->step + 1, piece->text + start, piece->end - start);
}

// Takes in the span from the piece's end up to `end`.
static ane_status add_span(splitter *run, open_piece *piece, size_t end, bool matches) {
    const ane_pre_tokenizer_step *step = &run->pre_tokenizer->steps[piece->step];
    matches = matches != step->invert;
    if (!spans_join(step->behavior, piece->ends_in_match, matches))
        ANE_TRY(close_piece(run, piece));
    piece->end = end;
    piece->ends_in_match = matches;
    return ANE_OK;
}

static ane_status split(splitter *run, size_t step, const char *text, size_t length) {
    open_piece piece = {.step = step, .text = text};
    // An empty match does not count straight after another match.
    for (uint32_t options = 0; piece.end < length; options = PCRE2_NOTEMPTY_ATSTART) {
        int result = pcre2_match(run->pre_tokenizer->steps[step].pattern, (PCRE2_SPTR)text, length,
                                 piece.end, options | PCRE2_NO_UTF_CHECK, run->match, NULL);
        if (result == PCRE2_ERROR_NOMATCH) break;
        if (result < 0) return ane_pattern_fail(result);
        const PCRE2_SIZE *found = pcre2_get_ovector_pointer(run->match);
        size_t start = found[0], end = found[1];
        if (start > piece.end) ANE_TRY(add_span(run, &piece, start, false));
        ANE_TRY(add_span(run, &piece, end, true));
    }
    if (piece.end < length) ANE_TRY(add_span(run, &piece, length, false));
    return close_piece(run, &piece);
}

static ane_status prefix_space(splitter *run, size_t step, const char *text, size_t length) {
    if (*text == ' ') return run_step(run, step + 1, text, length);
    run->prefixed.length = 0;
    ane_text_append(&run->prefixed, " ", 1);
    ane_text_append(&run->prefixed, text, length);
    ANE_TRY(ane_text_status(&run->prefixed));
    return run_step(run, step + 1, run->prefixed.data, run->prefixed.length);
}

static ane_status spell_bytes(splitter *run, size_t step, const char *text, size_t length) {
    ANE_TRY(ane_reserve(&run->spelled, &run->spelled_capacity, 2 * length + ANE_UTF8_LONGEST, 1));
    size_t used = 0;
    for (size_t i = 0; i < length; i++) {
        uint32_t code = ane_bpe_character_of_byte((uint8_t)text[i]);
        if (code < 0x80)
            run->spelled[used++] = (char)code;
        else
            used += ane_utf8_encode(code, run->spelled + used);
    }
    return run_step(run, step + 1, run->spelled, used);
}

static ane_status run_step(splitter *run, size_t step, const char *text, size_t length) {
    if (!length) return ANE_OK;
    if (step < run->pre_tokenizer->count) {
        switch (run->pre_tokenizer->steps[step].action) {
            case ANE_STEP_SPLIT: return split(run, step, text, length);
            case ANE_STEP_PREFIX_SPACE: return prefix_space(run, step, text, length);
            case ANE_STEP_SPELL_BYTES: return spell_bytes(run, step, text, length);
        }
    }
    return run->visit(run->context, text, length);
}

ane_status ane_pre_tokenizer_run(const ane_pre_tokenizer *pre_tokenizer, const char *text,
                                 size_t length, ane_word_visitor visit, void *context) {
    splitter run = {pre_tokenizer, visit, context, .match = pcre2_match_data_create(1, NULL)};
    if (!run.match) return ane_fail_memory();
    ane_status status = run_step(&run, 0, text, length);
    pcre2_match_data_free(run.match);
    ane_text_free(&run.prefixed);
    free(run.spelled);
    return status;
}
