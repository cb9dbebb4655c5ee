#include "tests/reference/reference_file.h"

enum { LONGEST_KEY = 256 };

ane_tensor_file reference_file_open(const char *subject, const char *key, size_t cases) {
    char *path = ane_format("%s/tests/reference/data/%s.safetensors", SOURCE_DIR, subject);
    ane_tensor_file file;
    assert_ok(ane_tensor_file_open(path, &file));
    free(path);
    size_t found = 0;
    for (size_t i = 0; i < file.count; i++) {
        const char *slash = strchr(file.tensors[i].name, '/');
        found += slash && strcmp(slash + 1, key) == 0;
    }
    if (found != cases)
        fail_msg("%s has %zu cases, but the test has %zu rows", file.path, found, cases);
    return file;
}

const ane_file_tensor *reference_find(reference ref, const char *prefix, const char *name) {
    char key[LONGEST_KEY];
    snprintf(key, sizeof key, "%s/%s%s", ref.name, prefix, name);
    return ane_tensor_file_find(ref.file, key);
}

tensor_list reference_read(reference ref, const char *prefix) {
    char start[LONGEST_KEY];
    size_t length = (size_t)snprintf(start, sizeof start, "%s/%s", ref.name, prefix);
    tensor_list list = {0};
    for (size_t i = 0; i < ref.file->count; i++) {
        const ane_file_tensor *tensor = &ref.file->tensors[i];
        if (strncmp(tensor->name, start, length) != 0) continue;
        float *values = tensor_list_add(&list, tensor->name + length, tensor->count);
        assert_ok(ane_tensor_file_read(ref.file, tensor, values));
    }
    return list;
}

void reference_write(reference ref, const char *prefix, ane_session *session) {
    tensor_list list = reference_read(ref, prefix);
    for (size_t i = 0; i < list.count; i++) {
        const named_tensor *tensor = &list.tensors[i];
        assert_ok(ane_session_write(session, tensor->name, tensor->values, tensor->count));
    }
    tensor_list_free(&list);
}
