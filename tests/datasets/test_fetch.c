// Tests downloads, from a server of this test's own on the loopback address, and `ane-train data`.
#include <arpa/inet.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

#include "datasets/fetch.h"
#include "tests/datasets/helpers.h"

static pid_t server;
static char good[64], html[64], missing[64];

static void answer(int client) {
    char request[2048] = "";
    for (size_t used = 0; !strstr(request, "\r\n\r\n"); used++)
        if (used + 1 == sizeof request || read(client, request + used, 1) != 1) return;
    size_t size = strlen("<html>");
    char *file = strstr(request, "GET /good/") ? read_file(temp_path("served.gz"), &size) : NULL;
    dprintf(client, "HTTP/1.0 %s\r\nContent-Length: %zu\r\n\r\n",
            strstr(request, "GET /missing/") ? "404 Not Found" : "200 OK", size);
    if (write(client, file ? file : "<html>", size) < 0) perror("write");
    free(file);
}

static int start_server(void **state) {
    (void)state;
    setenv("no_proxy", "*", 1);
    make_gzip("served.gz", "content", 7);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, size) || listen(listener, 8) ||
        getsockname(listener, (struct sockaddr *)&address, &size))
        return 1;
    snprintf(good, sizeof good, "http://127.0.0.1:%d/good", ntohs(address.sin_port));
    snprintf(html, sizeof html, "http://127.0.0.1:%d/html/", ntohs(address.sin_port));
    snprintf(missing, sizeof missing, "http://127.0.0.1:%d/missing/", ntohs(address.sin_port));
    server = fork();
    if (server == 0) {
        alarm(120);
        signal(SIGPIPE, SIG_IGN);
        for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client))
            answer(client);
        _exit(0);
    }
    close(listener);
    return server < 0;
}

static int stop_server(void **state) {
    (void)state;
    return server <= 0 || kill(server, SIGKILL) != 0 || waitpid(server, NULL, 0) != server;
}

static ane_data_remote_set toy_set(const char *name, const char *first, const char *second) {
    uint32_t checksum = (uint32_t)crc32(0, (const uint8_t *)"content", 7);
    return (ane_data_remote_set){name, {first, second}, {{"file.gz", 7, checksum}}};
}

static bool count_bytes(void *context, const char *file, uint64_t done, uint64_t total) {
    (void)file, (void)total;
    if (context) *(uint64_t *)context = done;
    return context != NULL;
}

static void a_bad_mirror_gives_way_and_the_cache_is_kept_sound(void **state) {
    (void)state;
    ane_data_remote_set set = toy_set("toy", html, good), offline = toy_set("toy", missing, NULL);
    uint64_t done = 0;
    size_t size;
    assert_ok(ane_data_remote_fetch(&set, count_bytes, &done));
    free(read_file(temp_path("cache/data/toy/file.gz"), &size));
    assert_int_equal(done, size);
    assert_ok(ane_data_remote_fetch(&offline, NULL, NULL));
    make_gzip("cache/data/toy/file.gz", "c0ntent", 7);
    assert_fails(ane_data_remote_fetch(&offline, NULL, NULL), ANE_E_IO, "404");
    assert_ok(ane_data_remote_fetch(&set, NULL, NULL));
    assert_ok(ane_data_remote_fetch(&offline, NULL, NULL));
}

static void failures_leave_nothing_and_give_advice(void **state) {
    (void)state;
    assert_fails(ane_data_fetch("mnist", good, NULL, NULL), ANE_E_FORMAT, "checksum is wrong");
    assert_contains(ane_last_error(), "If this machine is offline, copy");
    assert_fails(ane_data_fetch("mnist", good, count_bytes, NULL), ANE_E_IO, "cancelled");
    assert_fails(ane_data_fetch("cifar", good, NULL, NULL), ANE_E_ARGUMENT, "fashion-mnist");
    assert_int_equal(rmdir(temp_path("cache/data/mnist")), 0);
    assert_refused_with("fashion-mnist", ane_data_options_default(), ANE_E_IO,
                        "run `ane-train data fetch fashion-mnist`");
    command_result result = run_command(ANE_TRAIN " data fetch mnist --mirror %s", html);
    assert_int_equal(result.status, 1);
    assert_contains(result.err, "a web page");
}

static void show_says_what_was_understood(void **state) {
    (void)state;
    const char *path = make_text("pets.csv", "a,Class\n1,\x1B[2Jcat\n3,dog\n");
    command_result result = run_command(ANE_TRAIN " data show '%s'", path);
    assert_int_equal(result.status, 0);
    assert_contains(result.out, "Label column: Class");
    assert_contains(result.out, "-1.000");
    assert_null(strchr(result.out, '\x1B'));
    assert_contains(run_command(ANE_TRAIN " data show sample --json").out, "\"test_samples\":1000");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_mirror_gives_way_and_the_cache_is_kept_sound),
        cmocka_unit_test(failures_leave_nothing_and_give_advice),
        cmocka_unit_test(show_says_what_was_understood),
    };
    return cmocka_run_group_tests(tests, start_server, stop_server);
}
