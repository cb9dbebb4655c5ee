// The folder that Apple's compiler reads, and its lock.
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ane_train/devices/ane/folder.h"
#include "tests/support/support.h"

static ane_bridge_folder new_stage(const char *name) {
    ane_bridge_folder folder = {0};
    assert_ok(ane_bridge_folder_name(&folder, temp_path(""), name));
    return folder;
}

static void assert_holds(const char *name, const char *text) {
    char *found = read_file(temp_path(name), NULL);
    assert_string_equal(found, text);
    free(found);
}

static void fills_repairs_and_removes_a_folder(void **state) {
    (void)state;
    ane_mil_weight_file file = {"deep/er/w.bin", "blob", 4};
    ane_device_source source = {.text = "text", .text_size = 4, .files = &file, .file_count = 1};
    ane_bridge_folder folder = new_stage("a_1");
    assert_ok(ane_bridge_folder_fill(&folder, &source));
    assert_int_equal(access(temp_path("a_1/weights"), F_OK), 0);
    assert_int_equal(link(temp_path("a_1/model.mil"), temp_path("first")), 0);
    write_text(temp_path("a_1/deep/er/w.bin"), "torn");

    assert_ok(ane_bridge_folder_fill(&folder, &source));
    assert_holds("a_1/deep/er/w.bin", "blob");
    assert_holds("a_1/model.mil", "text");
    struct stat info;
    assert_int_equal(stat(temp_path("a_1/model.mil"), &info), 0);
    assert_int_equal(info.st_nlink, 2);  // The file that was right is still the same file.
    ane_bridge_folder_unlock(&folder, true);
    assert_int_not_equal(access(temp_path("a_1"), F_OK), 0);
}

static void touches_nothing_outside_its_folder(void **state) {
    (void)state;
    ane_bridge_folder folder = {0};
    const char *names[] = {"", ".", "..", "a/b"};
    for (int i = 0; i < 4; i++)
        assert_fails(ane_bridge_folder_name(&folder, temp_path(""), names[i]), ANE_E_DEVICE,
                     "cannot name");

    ane_mil_weight_file file = {"../escaped", "x", 1};
    ane_device_source source = {.text = "text", .text_size = 4, .files = &file, .file_count = 1};
    folder = new_stage("b");
    assert_fails(ane_bridge_folder_fill(&folder, &source), ANE_E_ARGUMENT, "outside");
    assert_int_equal(mkdir(temp_path("precious"), 0777), 0);
    write_text(temp_path("precious/file"), "kept");
    assert_int_equal(symlink(temp_path("precious"), temp_path("b/link")), 0);
    ane_bridge_folder_unlock(&folder, true);
    assert_int_equal(symlink(temp_path("precious"), temp_path("b")), 0);
    assert_fails(ane_bridge_folder_lock(&folder), ANE_E_IO, "cannot open");
    assert_holds("precious/file", "kept");
}

static void spares_a_folder_that_took_its_place(void **state) {
    (void)state;
    ane_bridge_folder first = new_stage("c"), second = new_stage("c");
    assert_ok(ane_bridge_folder_lock(&first));
    assert_int_equal(rmdir(first.path), 0);  // As the framework does in an unload.
    assert_ok(ane_bridge_folder_lock(&second));
    ane_bridge_folder_unlock(&first, true);
    assert_int_equal(access(second.path, F_OK), 0);
    ane_bridge_folder_unlock(&second, true);
}

static atomic_int holders, faults;

static void *contend(void *context) {
    for (int i = 0; i < 30; i++) {
        ane_status status = ANE_E_UNAVAILABLE;
        while (status == ANE_E_UNAVAILABLE) status = ane_bridge_folder_lock(context);
        faults += status != ANE_OK;
        faults += ++holders != 1;
        usleep(200);
        faults += access(((ane_bridge_folder *)context)->path, F_OK) != 0;
        holders--;
        ane_bridge_folder_unlock(context, true);
    }
    return NULL;
}

static void has_one_holder_though_each_removes_it(void **state) {
    (void)state;
    ane_bridge_folder stages[4];
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) stages[i] = new_stage("d");
    for (int i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, contend, &stages[i]), 0);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    assert_int_equal(faults, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fills_repairs_and_removes_a_folder),
        cmocka_unit_test(touches_nothing_outside_its_folder),
        cmocka_unit_test(spares_a_folder_that_took_its_place),
        cmocka_unit_test(has_one_holder_though_each_removes_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
