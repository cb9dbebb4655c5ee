#include "tests/standin/suite/helpers.h"

#include <glob.h>
#include <sys/stat.h>

const ane_route both_routes[2] = {ANE_ROUTE_MEMORY, ANE_ROUTE_CLIENT};

bool full_size;
static int descriptors;

static int count_matches(const char *folder, const char *pattern) {
    char whole[2048];
    snprintf(whole, sizeof whole, "%s/%s", folder, pattern);
    glob_t found = {0};
    int count = glob(whole, 0, NULL, &found) == 0 ? (int)found.gl_pathc : 0;
    globfree(&found);
    return count;
}

int new_machine(void **state) {
    (void)state;
    full_size = is_thorough_run();
    static int serial;
    char name[32];
    snprintf(name, sizeof name, "tmp %d", ++serial);
    assert_int_equal(mkdir(temp_path(name), 0777), 0);
    setenv("TMPDIR", temp_path(name), 1);
    snprintf(name, sizeof name, "cache %d", serial);
    setenv("ANE_TRAIN_CACHE", temp_path(name), 1);
    standin_inject((standin_fault){0});
    descriptors = count_matches("/proc/self/fd", "*");
    return 0;
}

static ane_data *sample;

static void free_digits(void) {
    ane_data_free(sample);
}

const ane_data *digits(void) {
    if (!sample) {
        assert_ok(ane_data_open("sample", ANE_SPLIT_TRAIN, &sample));
        atexit(free_digits);
    }
    return sample;
}

ane_config small_config(ane_weights weights, ane_route route) {
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_ANE;
    config.weights = weights;
    config.route = route;
    config.model = "mlp:32";
    config.batch = 32;
    config.threads = 1;
    config.steps = 10000;
    return config;
}

ane_trainer *new_trainer(const ane_config *config) {
    ane_trainer *trainer;
    assert_ok(ane_trainer_create(digits(), config, &trainer));
    return trainer;
}

ane_session *session_of(ane_trainer *trainer) {
    return ane_model_session(ane_trainer_model(trainer));
}

float take_steps(ane_trainer *trainer, int steps) {
    for (int i = 0; i < steps; i++) assert_ok(ane_trainer_step(trainer, NULL));
    return ane_trainer_progress(trainer)->step->loss;
}

int count_cached(const char *pattern) {
    return count_matches(getenv("ANE_TRAIN_CACHE"), pattern);
}

int count_temporary(void) {
    return count_matches(getenv("TMPDIR"), "*");
}

void assert_nothing_left(void) {
    standin_counts left = standin_count();
    assert_int_equal(left.objects, 0);
    assert_int_equal(left.surfaces, 0);
    assert_int_equal(left.retains, 0);
    assert_int_equal(left.pools, 0);
    assert_int_equal(left.loaded, 0);
    assert_int_equal(count_temporary(), 0);
    assert_int_equal(count_cached("programs/*/weights/*"), 0);
    assert_int_equal(count_matches("/proc/self/fd", "*"), descriptors);
}

const cJSON *json_of(command_result result, int status) {
    static cJSON *latest;
    cJSON_Delete(latest);
    latest = cJSON_Parse(result.out);
    if (result.status != status || !latest)
        fail_msg("status %d, not %d: %s%s", result.status, status, result.err, result.out);
    return latest;
}

const char *text_at(const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
    return text ? text : "";
}

double number_at(const cJSON *object, const char *key) {
    const cJSON *number = cJSON_GetObjectItemCaseSensitive(object, key);
    if (!cJSON_IsNumber(number)) fail_msg("there is no number called %s", key);
    return cJSON_GetNumberValue(number);
}
