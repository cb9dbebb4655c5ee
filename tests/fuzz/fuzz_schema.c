// A schema that parses must print and parse again, and be safe to read any file under.
#include "datasets/schema.h"
#include "tests/fuzz/fuzz.h"

static void read_under(const char *schema, bool for_prediction) {
    static const char table[] = "a,b,kind\n1,x,0\n2,y,1\n", text[] = "abba";
    static const char picture[] = "P5 4 3 255\n\377\377\377\377\377\1\377\377\377\377\377\377";
    ane_data_options options = ane_data_options_default();
    options.schema = schema;
    options.for_prediction = for_prediction;
    options.extend_schema = !for_prediction && strlen(schema) % 8 == 0;
    fuzz_data_set(fuzz_file("table.csv", table, sizeof table - 1), options);
    fuzz_data_set(fuzz_file("rows.csv", table + 9, sizeof table - 10), options);
    fuzz_data_set(fuzz_file("text.txt", text, sizeof text - 1), options);
    fuzz_data_set(fuzz_file("picture.pgm", picture, sizeof picture - 1), options);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { QUICK_SAMPLE = 4096 };
    char *json = fuzz_string(data, size), *printed;
    ane_schema schema, again;
    if (!ane_schema_parse(json, &schema)) {
        fuzz_check(!ane_schema_print(&schema, &printed));
        fuzz_check(!ane_schema_parse(printed, &again) && again.outputs == schema.outputs);
        if (ane_shape_count(schema.shape) <= QUICK_SAMPLE) read_under(json, size % 4 != 0);
        ane_schema_free(&again);
        ane_schema_free(&schema);
        free(printed);
    }
    free(json);
    return 0;
}

static void seed(const char *json) {
    ane_schema schema;
    fuzz_check(!ane_schema_parse(json, &schema));
    ane_schema_free(&schema);
    fuzz_seed_text(json);
}

void fuzz_seeds(void) {
    seed(
        "{\"version\":2,\"task\":\"classes\",\"shape\":[4],\"names\":[\"0\"],\"label\":{\"name\":"
        "\"kind\",\"position\":2,\"unit\":\"m\"},"
        "\"table\":{\"width\":4,\"id\":{\"name\":\"b\",\"position\":1},\"ignored\":[\"b\"]},"
        "\"columns\":["
        "{\"name\":\"a\",\"position\":0,\"mean\":1,\"scale\":1,\"unit\":\"kg\"},"
        "{\"name\":\"d\",\"position\":3,\"mean\":1,\"scale\":1,\"dates\":{\"order\":\"day "
        "first\",\"week\":true}}]}");
    seed(
        "{\"version\":2,\"task\":\"classes\",\"shape\":[2],\"names\":[\"0\"],\"inputs\":[{\"mean\":"
        "0,\"scale\":255}]}");
    seed("{\"version\":1,\"task\":\"text\",\"shape\":[],\"names\":[\"a\",\"b\",\"\\u00e9\"]}");
    seed(
        "{\"version\":1,\"task\":\"classes\",\"shape\":[1,8,8],\"names\":[\"0\",\"1\"],\"images\":"
        "{\"transposed\":true,\"figure\":{\"by_mass\":true,\"extent\":0.7,\"stroke\":0.1}}}");
    seed(
        "{\"version\":1,\"task\":\"numbers\",\"shape\":[3],\"names\":[\"kind\"],\"label\":{"
        "\"name\":"
        "\"kind\",\"position\":2},\"targets\":[{\"mean\":1,\"scale\":2}],\"table\":{\"width\":3,"
        "\"header\":true},\"columns\":[{\"name\":\"a\",\"position\":0,\"mean\":1,\"scale\":1},"
        "{\"name\":\"b\",\"position\":1,\"categories\":[\"x\",\"y\"]}]}");
}
