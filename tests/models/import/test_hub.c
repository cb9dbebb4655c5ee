// Finding and fetching pretrained models, from two servers of this test's own on the loopback
// address. The hub serves the files under served/. It sends a request for one under elsewhere/ on
// to the second server, as huggingface.co does for weights.
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ane_train/base/file.h"
#include "models/import/hub.h"
#include "tests/support/support.h"

typedef struct {
    const char *name;  // It is the folder that is served, and requests are logged in NAME.log.
    int port;
    pid_t process;
} server;

static server hub = {.name = "served"}, storage = {.name = "elsewhere"};
static const char weights[] = "\2\0\0\0\0\0\0\0{}";

static const char *path_of(const char *format, const char *a, const char *b) {
    char name[512];
    snprintf(name, sizeof name, format, a, b);
    return temp_path(name);
}

static void answer(const server *self, int client) {
    char request[2048] = "", target[256] = "";
    for (size_t used = 0; !strstr(request, "\r\n\r\n"); used++)
        if (used + 1 == sizeof request || read(client, request + used, 1) != 1) return;
    int log = open(path_of("%s%s", self->name, ".log"), O_WRONLY | O_CREAT | O_APPEND, 0666);
    dprintf(log, "%s", request);
    close(log);
    sscanf(request, "GET %255s", target);
    const char *path = path_of("%s%s", self->name, target);
    if (strstr(target, "/gated/") && !strstr(request, "Bearer secret")) {
        dprintf(client, "HTTP/1.0 401 Unauthorized\r\n\r\n");
    } else if (ane_is_file(path)) {
        size_t size;
        char *file = read_file(path, &size);
        bool cut_short = strstr(target, "/cut/") && strstr(target, "safetensors");
        dprintf(client, "HTTP/1.0 200 OK\r\nContent-Length: %zu\r\n\r\n", size + cut_short);
        ane_file_write_all(client, file, size);
        free(file);
    } else if (ane_is_file(path_of("%s%s", storage.name, target))) {
        dprintf(client, "HTTP/1.0 302 Found\r\nLocation: http://127.0.0.1:%d%s\r\n\r\n",
                storage.port, target);
    } else {
        dprintf(client, "HTTP/1.0 404 Not Found\r\n\r\n");
    }
}

static bool start(server *self) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, size) || listen(listener, 8) ||
        getsockname(listener, (struct sockaddr *)&address, &size))
        return false;
    self->port = ntohs(address.sin_port);
    self->process = fork();
    if (self->process == 0) {
        alarm(120);
        signal(SIGPIPE, SIG_IGN);
        for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client))
            answer(self, client);
        _exit(0);
    }
    close(listener);
    return self->process > 0;
}

static int start_servers(void **state) {
    (void)state;
    setenv("no_proxy", "*", 1);
    setenv("HF_HOME", temp_path("home"), 1);
    unsetenv("HF_HUB_CACHE");
    unsetenv("HUGGINGFACE_HUB_CACHE");
    unsetenv("HF_TOKEN");
    if (!start(&storage) || !start(&hub)) return 1;
    char endpoint[64];
    snprintf(endpoint, sizeof endpoint, "http://127.0.0.1:%d/", hub.port);
    return setenv("HF_ENDPOINT", endpoint, 1);
}

static int stop_servers(void **state) {
    (void)state;
    const pid_t processes[] = {hub.process, storage.process};
    for (size_t i = 0; i < ANE_LENGTH(processes); i++)
        if (processes[i] > 0 && kill(processes[i], SIGKILL) == 0) waitpid(processes[i], NULL, 0);
    return 0;
}

// Writes a file, and makes its folder. Without `text`, it is a safetensors file.
static void put(const char *folder, const char *name, const char *text) {
    assert_ok(ane_folder_create(folder));
    char *path = ane_path_join(folder, name);
    write_file(path, text ? text : weights, text ? strlen(text) : sizeof weights - 1);
    free(path);
}

static void serve(const server *where, const char *model, const char *name, const char *text) {
    put(path_of("%s/%s/resolve/main", where->name, model), name, text);
}

static void serve_config(const char *model) {
    serve(&hub, model, "config.json", "{\"vocab_size\": 8}");
}

static const char *files_of(const char *model) {
    char *folder;
    assert_ok(ane_hub_find(model, &folder));
    const char *listing = run_command("cd '%s' && LC_ALL=C ls -A | tr '\\n' ' '", folder).out;
    free(folder);
    return listing;
}

static const char *staging_of(const char *model) {
    static char path[1024];
    char *folder;
    assert_ok(ane_hub_cache_folder(model, &folder));
    snprintf(path, sizeof path, "%s..partial", folder);
    free(folder);
    return path;
}

static void assert_nothing_left(const char *model) {
    char *folder;
    assert_fails(ane_hub_find(model, &folder), ANE_E_IO, "ane-train model fetch");
    assert_false(ane_path_exists(staging_of(model)));
}

static bool count_bytes(void *context, const char *file, uint64_t done, uint64_t total) {
    if (strcmp(file, ANE_HUB_WEIGHTS) == 0 && done == total) *(uint64_t *)context = done;
    return true;
}

static void only_the_needed_files_are_fetched_once(void **state) {
    (void)state;
    serve_config("a/one");
    serve(&hub, "a/one", "tokenizer.json", "{}");
    serve(&hub, "a/one", "pytorch_model.bin", "unused");
    serve(&hub, "a/one", ANE_HUB_WEIGHTS, NULL);
    put(staging_of("a/one"), "left-by-a-killed-fetch", "");
    uint64_t bytes = 0;
    assert_ok(ane_hub_fetch("a/one", count_bytes, &bytes));
    assert_int_equal(bytes, sizeof weights - 1);
    assert_string_equal(files_of("a/one"), "config.json model.safetensors tokenizer.json ");
    unlink(temp_path("served.log"));
    assert_ok(ane_hub_fetch("a/one", NULL, NULL));
    assert_false(ane_path_exists(temp_path("served.log")));
}

static void shards_come_through_the_index(void **state) {
    (void)state;
    serve_config("shards");
    serve(&hub, "shards", ANE_HUB_INDEX,
          "{\"weight_map\": {\"x\": \"1.safetensors\", \"y\": \"2.safetensors\"}}");
    serve(&hub, "shards", "1.safetensors", NULL);
    assert_fails(ane_hub_fetch("shards", NULL, NULL), ANE_E_IO, "2.safetensors");
    assert_nothing_left("shards");
    serve(&storage, "shards", "2.safetensors", NULL);
    assert_ok(ane_hub_fetch("shards", NULL, NULL));
    assert_string_equal(files_of("shards"),
                        "1.safetensors 2.safetensors config.json " ANE_HUB_INDEX " ");
}

static void the_token_goes_to_the_hub_alone(void **state) {
    (void)state;
    serve_config("a/gated");
    serve(&storage, "a/gated", ANE_HUB_WEIGHTS, NULL);
    // The storage server is as strict as the hub, so it refuses a request that lacks the token.
    assert_fails(ane_hub_fetch("a/gated", NULL, NULL), ANE_E_IO, "HF_TOKEN");
    setenv("HF_TOKEN", "secret\r\nX: y", 1);
    assert_fails(ane_hub_fetch("a/gated", NULL, NULL), ANE_E_ARGUMENT, "white space");
    setenv("HF_TOKEN", "secret", 1);
    assert_fails(ane_hub_fetch("a/gated", NULL, NULL), ANE_E_IO, ANE_HUB_WEIGHTS);
    unsetenv("HF_TOKEN");
    assert_null(strstr(ane_last_error(), "secret"));
    char *log = read_file(temp_path("elsewhere.log"), NULL);
    assert_contains(log, "GET /a/gated/resolve/main/" ANE_HUB_WEIGHTS);
    assert_null(strstr(log, "secret"));
    free(log);
}

static bool cancel(void *context, const char *file, uint64_t done, uint64_t total) {
    (void)context, (void)done, (void)total;
    return strcmp(file, ANE_HUB_WEIGHTS) != 0;
}

static void a_failure_leaves_nothing(void **state) {
    (void)state;
    assert_fails(ane_hub_fetch("a/cut", NULL, NULL), ANE_E_IO, "404");
    serve(&hub, "a/cut", "config.json", "<html>");
    assert_fails(ane_hub_fetch("a/cut", NULL, NULL), ANE_E_FORMAT, "not JSON");
    serve_config("a/cut");
    assert_fails(ane_hub_fetch("a/cut", NULL, NULL), ANE_E_FORMAT, "it has no model.safetensors");
    serve(&hub, "a/cut", ANE_HUB_WEIGHTS, NULL);
    assert_fails(ane_hub_fetch("a/cut", NULL, NULL), ANE_E_IO, ANE_HUB_WEIGHTS);
    assert_fails(ane_hub_fetch("a/cut", cancel, NULL), ANE_E_IO, "cancelled");
    assert_nothing_left("a/cut");
    serve_config("a/page");
    serve(&hub, "a/page", ANE_HUB_WEIGHTS, "<html>Sign in</html>");
    assert_fails(ane_hub_fetch("a/page", NULL, NULL), ANE_E_FORMAT, "not a safetensors file");
    assert_nothing_left("a/page");
}

static void a_second_fetch_leaves_the_first_alone(void **state) {
    (void)state;
    const char *staging = staging_of("a/busy");
    put(staging, "config.json", "{}");
    int lock = open(staging, O_RDONLY);
    assert_int_equal(flock(lock, LOCK_EX), 0);
    assert_fails(ane_hub_fetch("a/busy", NULL, NULL), ANE_E_IO, "another process");
    assert_int_equal(faccessat(lock, "config.json", F_OK, 0), 0);
    close(lock);
}

static void names_stay_inside_their_folder(void **state) {
    (void)state;
    static const char *const names[] = {"",      "..",   "../a", "a/..",  "/a",  "a/",
                                        "a/b/c", "a--b", "a?b",  "a/%2e", "a\\b"};
    for (size_t i = 0; i < ANE_LENGTH(names); i++)
        assert_fails(ane_hub_fetch(names[i], NULL, NULL), ANE_E_ARGUMENT, "not a model's name");
    static const char *const shards[] = {"../x.safetensors", "/x.safetensors", "a/x.safetensors",
                                         "config.json", ""};
    serve_config("a/bad");
    for (size_t i = 0; i < ANE_LENGTH(shards); i++) {
        char index[128];
        snprintf(index, sizeof index, "{\"weight_map\": {\"x\": \"%s\"}}", shards[i]);
        serve(&hub, "a/bad", ANE_HUB_INDEX, index);
        assert_fails(ane_hub_fetch("a/bad", NULL, NULL), ANE_E_FORMAT, "in its folder");
    }
}

static void assert_found_in(const char *source, const char *expected) {
    char *folder;
    assert_ok(ane_hub_find(source, &folder));
    assert_string_equal(folder, expected);
    free(folder);
}

static void our_cache_comes_before_the_clients(void **state) {
    (void)state;
    const char *snapshot = temp_path("home/hub/models--b--two/snapshots/abc");
    put(temp_path("home/hub/models--b--two/refs"), "main", "abc\n");
    put(snapshot, "config.json", "{}");
    assert_nothing_left("b/two");  // The client has not fetched the weights.
    put(snapshot, ANE_HUB_WEIGHTS, NULL);
    assert_found_in("b/two", snapshot);
    assert_found_in(snapshot, snapshot);
    setenv("HF_HUB_CACHE", temp_path("other"), 1);
    assert_nothing_left("b/two");
    setenv("HF_HUB_CACHE", temp_path("home/hub"), 1);
    assert_found_in("b/two", snapshot);
    char *ours;
    assert_ok(ane_hub_cache_folder("b/two", &ours));
    put(ours, "config.json", "{}");
    assert_found_in("b/two", ours);
    free(ours);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_needed_files_are_fetched_once),
        cmocka_unit_test(shards_come_through_the_index),
        cmocka_unit_test(the_token_goes_to_the_hub_alone),
        cmocka_unit_test(a_failure_leaves_nothing),
        cmocka_unit_test(a_second_fetch_leaves_the_first_alone),
        cmocka_unit_test(names_stay_inside_their_folder),
        cmocka_unit_test(our_cache_comes_before_the_clients),
    };
    return cmocka_run_group_tests(tests, start_servers, stop_servers);
}
