#include "tests/support/support.h"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ane_train/base/file.h"
#include "ane_train/base/random.h"
#include "ane_train/base/text.h"

static char temp_folder[1024];
static pid_t owner;
static char **kept;
static size_t kept_count, kept_capacity;

static char *keep(char *text) {
    assert_non_null(text);
    assert_ok(ane_reserve(&kept, &kept_capacity, kept_count + 1, sizeof *kept));
    return kept[kept_count++] = text;
}

static void clean_up(void) {
    if (getpid() == owner) ane_folder_remove(temp_folder);
    while (kept_count) free(kept[--kept_count]);
    free(kept);
}

// This runs before main, so that no test can touch the user's own cache.
__attribute__((constructor)) static void set_up(void) {
    const char *parent = getenv("TMPDIR");
    snprintf(temp_folder, sizeof temp_folder, "%s/ane-train-test-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(temp_folder)) abort();
    owner = getpid();
    atexit(clean_up);
    setenv("ANE_TRAIN_CACHE", temp_path("cache"), 1);
}

bool is_thorough_run(void) {
    return getenv("ANE_TRAIN_THOROUGH") != NULL;
}

const char *temp_path(const char *name) {
    return keep(ane_format("%s/%s", temp_folder, name));
}

const char *shared_path(const char *name) {
    const char *path = keep(ane_format("%s/../shared/%s", SOURCE_DIR, name));
    if (access(path, R_OK) != 0) {
        print_message("skipped: ../shared/%s is not here\n", name);
        skip();
    }
    return path;
}

double relative_error(const float *actual, const float *expected, size_t count) {
    double difference = 0, norm = 0;
    for (size_t i = 0; i < count; i++) {
        double gap = (double)actual[i] - expected[i];
        difference += gap * gap;
        norm += (double)expected[i] * expected[i];
    }
    return sqrt(difference / (norm > 0 ? norm : 1));
}

void fill_uniform(float *values, size_t count, uint64_t seed, float bound) {
    uint64_t key = ane_random(seed, 0);
    for (size_t i = 0; i < count; i++) values[i] = (2 * ane_random_uniform(key, i) - 1) * bound;
}

void write_file(const char *path, const void *data, size_t size) {
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    if (size) assert_int_equal(fwrite(data, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

void write_text(const char *path, const char *text) {
    write_file(path, text, strlen(text));
}

char *read_file(const char *path, size_t *size) {
    ane_bytes bytes;
    assert_ok(ane_file_read(path, SIZE_MAX / 2, &bytes));
    if (size) *size = bytes.size;
    return (char *)bytes.data;
}

command_result run_command(const char *format, ...) {
    char command[8192];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    assert_true(length > 0 && (size_t)length < sizeof command);
    const char *out = temp_path("command.out"), *err = temp_path("command.err");
    int status = system(keep(ane_format("(%s) >'%s' 2>'%s' </dev/null", command, out, err)));
    return (command_result){WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
                            keep(read_file(out, NULL)), keep(read_file(err, NULL))};
}

const char *python_or_skip(void) {
    const char *python = getenv("ANE_TRAIN_PYTHON");
    if (python && *python) return python;
    print_message("This needs Python: see ANE_TRAIN_PYTHON in CONTRIBUTING.md.\n");
    skip();
    return NULL;
}

const char *real_models_python_or_skip(void) {
    const char *python = python_or_skip(), *wanted = getenv("ANE_TRAIN_REAL_MODELS");
    if (wanted && strcmp(wanted, "1") == 0) return python;
    print_message("This downloads models, so it needs ANE_TRAIN_REAL_MODELS=1.\n");
    skip();
    return NULL;
}
