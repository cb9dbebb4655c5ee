// A tokenizer.json that is accepted must give only ids that it has, and read again as it prints.
#include "ane_train/base/json.h"
#include "datasets/text/tokenizer.h"
#include "tests/fuzz/fuzz.h"

static void encode(const ane_tokenizer *tokenizer, const char *text, size_t length) {
    ane_tokens tokens = {0};
    ane_text decoded = {0};
    if (!ane_tokenizer_encode(tokenizer, text, length, ANE_TEMPLATE_START | ANE_TEMPLATE_END,
                              &tokens)) {
        for (size_t i = 0; i < tokens.count; i++)
            fuzz_check(tokens.ids[i] >= 0 && tokens.ids[i] < ane_tokenizer_size(tokenizer));
        ane_tokenizer_decode(tokenizer, tokens.ids, tokens.count, &decoded);
        fuzz_check(!ane_text_status(&decoded));
    }
    ane_text_free(&decoded);
    ane_tokens_free(&tokens);
}

static ane_tokenizer *parse(const char *text, size_t length) {
    cJSON *json;
    ane_tokenizer *tokenizer = NULL;
    if (!ane_json_parse(text, length, &json)) ane_tokenizer_from_json(json, -1, &tokenizer);
    cJSON_Delete(json);
    return tokenizer;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char text[] = "aab ab<s>  A\xCC\x81 12\n\xF0\x9F\x99\x82 <s>";
    ane_tokenizer *tokenizer = parse((const char *)data, size);
    if (!tokenizer) return 0;
    encode(tokenizer, text, sizeof text - 1);
    encode(tokenizer, (const char *)data, size);
    const char *printed = ane_tokenizer_json(tokenizer);
    ane_tokenizer *again = parse(printed, strlen(printed));
    fuzz_check(again && ane_tokenizer_size(again) == ane_tokenizer_size(tokenizer));
    ane_tokenizer_free(again);
    ane_tokenizer_free(tokenizer);
    return 0;
}

// The text has ' for ".
static void seed(const char *text) {
    char *json = fuzz_string((const uint8_t *)text, strlen(text));
    for (char *quote = json; (quote = strchr(quote, '\''));) *quote = '"';
    ane_tokenizer *tokenizer = parse(json, strlen(json));
    fuzz_check(tokenizer);
    ane_tokenizer_free(tokenizer);
    fuzz_seed_text(json);
    free(json);
}

void fuzz_seeds(void) {
    seed(
        "{'pre_tokenizer':{'type':'ByteLevel'},'model':{'vocab':{'a':0,'b':1,'ab':2,'aab':3},"
        "'merges':['a b','a ab']},'post_processor':{'type':'RobertaProcessing','cls':['a',0],"
        "'sep':['b',1]}}");
    seed(
        "{'added_tokens':[{'id':3,'content':'<s>','lstrip':true,'rstrip':true,'normalized':true},"
        "{'id':2,'content':'aa','single_word':true}],'normalizer':{'type':'Sequence',"
        "'normalizers':[{'type':'NFC'},{'type':'Lowercase'}]},'pre_tokenizer':{'type':'Sequence',"
        "'pretokenizers':[{'type':'Split','pattern':{'Regex':'\\\\s+(?!\\\\S)|[^\\\\p{L}]*'},"
        "'behavior':'MergedWithNext'},{'type':'ByteLevel'},{'type':'Digits'}]},'model':{'vocab':"
        "{'a':0,'?':1,'aa':2},'merges':[['a','a']],'unk_token':'?','ignore_merges':true},"
        "'post_processor':{'type':'TemplateProcessing','single':[{'SpecialToken':{'id':'s'}},"
        "{'Sequence':{}}],'special_tokens':{'s':{'ids':[3]}}}}");
}
