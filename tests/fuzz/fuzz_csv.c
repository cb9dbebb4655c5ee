#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ane_data_options options = ane_data_options_default();
    if (size % 16 == 0) options.label = "2";
    if (size % 16 == 2) options.ignore = "1";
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
    fuzz_seed_text(
        "id,day,kg,cut,y\n1,2024-02-29T06:00+01:00,5 kg,NA,1\n2,1/3/24 6:00 PM,?,a,\n3,\"Mar 1st, "
        "2024\",6.5kg,2,0\n4,,-,a,1\n");
    fuzz_seed_text("1.0  6  2.\t\"a b\"\n2.0  7  ?\t\"c\"\n3.0  8  4.\t\"c\"\n");
    fuzz_seed_text("+1 qid:1 2:0.5\n");
    fuzz_seed_text(
        "% c\n@relation r\n@attribute 'a b' real\n@attribute k{1,'x\\'y'}\n@attribute c "
        "{u,v}\n@data\n1,1,u\n%\n?,'x\\'y',v\n2,1,?\n");
    seed_pixels();
}
