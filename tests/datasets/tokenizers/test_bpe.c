// Byte-level BPE against the ids that the `tokenizers` library gave, which compare.py records.
// That script also runs this program on real tokenizers, with a folder and a file of cases.
#include "ane_train/base/file.h"
#include "datasets/text/json_files.h"
#include "datasets/text/tokenizer.h"
#include "tests/support/support.h"

#define TINY SOURCE_DIR "/tests/datasets/tokenizers/tiny"
enum { WHOLE_TEMPLATE = ANE_TEMPLATE_START | ANE_TEMPLATE_END };

static const char *folder = TINY, *cases_path = TINY "/cases.json";

static void replace_member(cJSON *object, const cJSON *member) {
    cJSON_DeleteItemFromObject(object, member->string);
    cJSON_AddItemToObject(object, member->string, cJSON_Duplicate(member, true));
}

// Opens the folder's tokenizer with some of its members, or of its model's, replaced.
static ane_status open_changed(const cJSON *changes, ane_tokenizer **out) {
    cJSON *json;
    assert_ok(ane_json_read_in(folder, "tokenizer.json", &json));
    for (const cJSON *change = changes->child; change; change = change->next) {
        if (strcmp(change->string, "model") != 0)
            replace_member(json, change);
        else
            for (const cJSON *setting = change->child; setting; setting = setting->next)
                replace_member(cJSON_GetObjectItem(json, "model"), setting);
    }
    ane_status status = ane_tokenizer_from_json(json, -1, out);
    cJSON_Delete(json);
    return status;
}

// The text of the changes has ' for ".
static ane_status open_with(const char *changes, ane_tokenizer **out) {
    char *text = strdup(changes);
    for (char *quote = text; (quote = strchr(quote, '\''));) *quote = '"';
    cJSON *json = cJSON_Parse(text);
    assert_non_null(json);
    ane_status status = open_changed(json, out);
    cJSON_Delete(json);
    free(text);
    return status;
}

static void assert_decodes_to(const ane_tokenizer *tokenizer, const int32_t *ids, size_t count,
                              const char *text) {
    ane_text decoded = {0};
    ane_tokenizer_decode(tokenizer, ids, count, &decoded);
    assert_int_equal(decoded.length, strlen(text));
    assert_true(strcmp(decoded.data, text) == 0);
    ane_text_free(&decoded);
}

static void check_text(const ane_tokenizer *tokenizer, const char *name, const char *text,
                       const cJSON *ids) {
    ane_tokens tokens = {0};
    assert_ok(ane_tokenizer_encode(tokenizer, text, strlen(text), WHOLE_TEMPLATE, &tokens));
    size_t at = 0;
    for (const cJSON *id = ids->child; id; id = id->next, at++)
        if (at == tokens.count || tokens.ids[at] != id->valueint)
            fail_msg("%s: token %zu is not %d in \"%.300s\"", name, at, id->valueint, text);
    assert_int_equal(tokens.count, at);
    if (strcmp(name, "as it is") == 0) {
        tokens.count = 0;
        assert_ok(ane_tokenizer_encode(tokenizer, text, strlen(text), 0, &tokens));
        if (!tokens.unknown_bytes) assert_decodes_to(tokenizer, tokens.ids, tokens.count, text);
    }
    ane_tokens_free(&tokens);
}

static void ids_are_the_librarys(void **state) {
    (void)state;
    char *file = read_file(cases_path, NULL);
    cJSON *json = cJSON_Parse(file);
    const cJSON *cases = ane_json_member(json, "cases");
    assert_true(cJSON_GetArraySize(cases) > 0);
    for (const cJSON *one = cases->child; one; one = one->next) {
        ane_tokenizer *tokenizer;
        assert_ok(open_changed(ane_json_member(one, "changes"), &tokenizer));
        const cJSON *text = ane_json_member(json, "texts")->child;
        for (const cJSON *ids = ane_json_member(one, "ids")->child; ids;
             ids = ids->next, text = text->next)
            check_text(tokenizer, ane_json_text(one, "name"), text->valuestring, ids);
        ane_tokenizer_free(tokenizer);
    }
    cJSON_Delete(json);
    free(file);
}

#define SPLIT(regex) "{'pre_tokenizer':{'type':'Split','pattern':{'Regex':'" regex "'}}}"

static void other_settings_are_refused_by_name(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{'model':{'type':'Unigram'}}", "Unigram"},
        {"{'model':{'dropout':0.1}}", "dropout"},
        {"{'model':{'byte_fallback':true}}", "byte_fallback"},
        {"{'model':{'end_of_word_suffix':'</w>'}}", "end_of_word_suffix"},
        {"{'model':{'ignore_merges':1}}", "ignore_merges must be"},
        {"{'model':{'vocab':{'a':0,'b':0}}}", "an id of its own"},
        {"{'model':{'vocab':{'a':0,'a':1}}}", "listed twice"},
        {"{'model':{'merges':['Z Z']}}", "merge 1, which makes"},
        {"{'model':{'merges':[['a']]}}", "merge 1 is not a pair"},
        {"{'truncation':{'max_length':8}}", "truncation"},
        {"{'padding':{}}", "padding"},
        {"{'normalizer':{'type':'Replace'}}", "Replace"},
        {"{'pre_tokenizer':{'type':'Metaspace'}}", "Metaspace"},
        {"{'pre_tokenizer':null}", "only byte-level"},
        {"{'pre_tokenizer':{'type':'Punctuation','behavior':'Odd'}}", "Odd"},
        {SPLIT("[a[b]]"), "syntax at"},
        {SPLIT("\\\\p{Han}"), "Han"},
        {SPLIT("(a"), "parenthesis"},
        {"{'post_processor':{'type':'BertProcessing'}}", "BertProcessing"},
        {"{'post_processor':{'type':'RobertaProcessing','cls':['a',9999]}}", "does not exist"},
        {"{'decoder':{'type':'WordPiece'}}", "WordPiece"},
        {"{'added_tokens':[{'id':3,'content':'<new>'}]}", "should have the id"},
    };
    for (size_t i = 0; i < ANE_LENGTH(cases); i++) {
        ane_tokenizer *tokenizer;
        assert_fails(open_with(cases[i][0], &tokenizer), ANE_E_FORMAT, cases[i][1]);
        assert_null(tokenizer);
    }
}

static void a_long_word_merges_by_rank_from_the_left(void **state) {
    (void)state;
    enum { LENGTH = 400003 };  // A quadratic algorithm would take minutes.
    ane_tokenizer *tokenizer;
    assert_ok(
        open_with("{'added_tokens':[{'id':3,'content':'<é>'}],"
                  "'model':{'vocab':{'a':0,'aa':1,'aaaa':2},'merges':['a a','aa aa']}}",
                  &tokenizer));
    char *word = malloc(LENGTH);
    memset(word, 'a', LENGTH);
    ane_tokens tokens = {0};
    assert_ok(ane_tokenizer_encode(tokenizer, word, LENGTH, 0, &tokens));
    assert_int_equal(tokens.count, LENGTH / 4 + 2);
    assert_memory_equal(tokens.ids + tokens.count - 3, ((int32_t[]){2, 1, 0}), 3 * sizeof(int32_t));
    assert_ok(ane_tokenizer_encode(tokenizer, "abé", 4, 0, &tokens));
    assert_int_equal(tokens.unknown_bytes, 3);
    assert_decodes_to(tokenizer, (int32_t[]){1, 3, 4, -1}, 4, "aa<é>");
    assert_fails(ane_tokenizer_encode(tokenizer, "a\né\xFF", 5, 0, &tokens), ANE_E_FORMAT,
                 "line 2, column 2: this is not UTF-8");
    free(word);
    ane_tokens_free(&tokens);
    ane_tokenizer_free(tokenizer);
}

static int32_t end_token_of(const char *path) {
    ane_tokenizer *tokenizer;
    assert_ok(ane_tokenizer_open(path, &tokenizer));
    int32_t end = ane_tokenizer_end(tokenizer);
    ane_tokenizer_free(tokenizer);
    return end;
}

static void the_end_token_comes_from_the_settings(void **state) {
    (void)state;
    const char *copy = temp_path("copy");
    ane_tokenizer *tokenizer;
    assert_ok(ane_folder_create(copy));
    assert_fails(ane_tokenizer_open(copy, &tokenizer), ANE_E_IO, "tokenizer.json");
    assert_int_equal(run_command("cp '" TINY "/tokenizer.json' '%s'", copy).status, 0);
    assert_int_equal(end_token_of(copy), 0);
    write_text(temp_path("copy/config.json"), "{\"eos_token_id\": [7, 8]}");
    assert_int_equal(end_token_of(copy), 7);
    const char *settings = temp_path("copy/tokenizer_config.json");
    write_text(settings, "\xEF\xBB\xBF{\"eos_token\": {\"content\": \"!\"}}");
    assert_int_equal(end_token_of(copy), 1);
    write_text(settings, "{\"eos_token\": \"<eos>\"}");
    assert_fails(ane_tokenizer_open(copy, &tokenizer), ANE_E_FORMAT, "<eos>");
    write_text(settings, "{\"eos_token\": ");
    assert_fails(ane_tokenizer_open(copy, &tokenizer), ANE_E_FORMAT, "_config.json: not JSON");
}

static void characters_share_the_interface(void **state) {
    (void)state;
    ane_names names = {0};
    assert_ok(ane_names_add(&names, "é", 2, NULL));
    assert_ok(ane_names_add(&names, "a", 1, NULL));
    ane_tokenizer *tokenizer;
    assert_ok(ane_tokenizer_from_characters(&names, &tokenizer));
    ane_names_free(&names);
    assert_int_equal(ane_tokenizer_size(tokenizer), 2);
    assert_int_equal(ane_tokenizer_end(tokenizer), -1);
    ane_tokens tokens = {0};
    assert_ok(ane_tokenizer_encode(tokenizer, "aéa", 4, WHOLE_TEMPLATE, &tokens));
    assert_memory_equal(tokens.ids, ((int32_t[]){1, 0, 1}), 3 * sizeof(int32_t));
    assert_decodes_to(tokenizer, tokens.ids, tokens.count, "aéa");
    assert_fails(ane_tokenizer_encode(tokenizer, "é€", 5, 0, &tokens), ANE_E_FORMAT, "column 2");
    ane_tokens_free(&tokens);
    ane_tokenizer_free(tokenizer);
}

// compare.py runs this program again, with the ids that the tokenizers library gives.
static void real_tokenizers_give_the_librarys_ids(void **state) {
    (void)state;
    const char *python = real_models_python_or_skip();
    command_result result = run_command(
        "cd '" SOURCE_DIR
        "' && prose=../shared/text/tinyshakespeare.txt && "
        "{ [ -r $prose ] || prose=README.md; } && '%s' tests/datasets/tokenizers/compare.py "
        "'" BUILD_DIR
        "/tests/test_datasets_tokenizers_bpe' distilbert/distilgpt2 "
        "HuggingFaceTB/SmolLM2-135M-Instruct --text $prose --text datasets/text/bpe.c",
        python);
    if (result.status) fail_msg("%s%s", result.out, result.err);
    print_message("%s", result.out);
}

int main(int argc, char **argv) {
    if (argc == 3) {
        folder = argv[1];
        cases_path = argv[2];
        cmocka_set_test_filter("ids_are_the_librarys");
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_are_the_librarys),
        cmocka_unit_test(other_settings_are_refused_by_name),
        cmocka_unit_test(a_long_word_merges_by_rank_from_the_left),
        cmocka_unit_test(the_end_token_comes_from_the_settings),
        cmocka_unit_test(characters_share_the_interface),
        cmocka_unit_test(real_tokenizers_give_the_librarys_ids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
