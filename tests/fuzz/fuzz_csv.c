#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ane_data_options options = ane_data_options_default();
    if (size % 16 == 0) options.label = "2";
    // Without its ending, the file may also be read as text.
    fuzz_data_set(fuzz_file(size % 16 == 1 ? "table" : "table.csv", data, size), options);
    return 0;
}

static void seed_pixels(void) {
    char table[1024] = "";
    size_t used = 0;
    for (int cell = 0; cell < 2 * 65; cell++)
        used += (size_t)snprintf(table + used, sizeof table - used, "%d%c",
                                 cell % 7 == 3 ? 200 : cell % 2, cell % 65 == 64 ? '\n' : ',');
    fuzz_seed_text(table);
}

void fuzz_seeds(void) {
    static const char wide[] = "\xFF\xFEx\0\t\0y\0\n\0001\0\t\0a\0\n\0002\0\t\0b\0\n\0";
    fuzz_seed(wide, sizeof wide - 1);
    fuzz_seed_text("\xEF\xBB\xBFlabel,a,b\r\n1,0.5,2\r\n0,-1e3,3\r\n");
    fuzz_seed_text(
        "Prices;;\n\nsize;town;price\n1,5;\"K\xF6ln; \"\"a\"\"\";1.200,50 \x80\n2;Bonn;(3)\n");
    fuzz_seed_text("\"\",\"id\",\"x\",\"kind\"\n\"1\",4,50%,\"a\nb\"\n\"2\",5,$1,c\n\"3\",6,7,c\n");
    fuzz_seed_text("a b\r1 2.5 yes\r2 3.5 No\r");
    fuzz_seed_text("a bb\r1 2.4 bb\r1 2.4 yes\r2 3.5 No\r");  // A cell repeats a column's name.
    seed_pixels();
}
