#include "models/export/coreml_package.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ane_train/base/file.h"

#define CONTENTS "Data/com.apple.CoreML"

// The identifiers need only differ within a package. Fixed ones make an export repeatable.
#define MODEL_ID "6f1c0c56-3f0b-4d0e-9a53-0d6a1b7e5c01"
#define WEIGHTS_ID "6f1c0c56-3f0b-4d0e-9a53-0d6a1b7e5c02"

static const char MANIFEST[] =
    "{\n"
    "  \"fileFormatVersion\": \"1.0.0\",\n"
    "  \"itemInfoEntries\": {\n"
    "    \"" MODEL_ID
    "\": {\n"
    "      \"author\": \"com.apple.CoreML\",\n"
    "      \"description\": \"CoreML Model Specification\",\n"
    "      \"name\": \"model.mlmodel\",\n"
    "      \"path\": \"com.apple.CoreML/model.mlmodel\"\n"
    "    },\n"
    "    \"" WEIGHTS_ID
    "\": {\n"
    "      \"author\": \"com.apple.CoreML\",\n"
    "      \"description\": \"CoreML Model Weights\",\n"
    "      \"name\": \"weights\",\n"
    "      \"path\": \"com.apple.CoreML/weights\"\n"
    "    }\n"
    "  },\n"
    "  \"rootModelIdentifier\": \"" MODEL_ID
    "\"\n"
    "}\n";

static ane_status fill(const char *folder, const ane_text *model, const ane_mil_blob *weights) {
    char *weights_folder = ane_path_join(folder, CONTENTS "/weights");
    ane_status status = weights_folder ? ane_folder_create(weights_folder) : ANE_E_MEMORY;
    free(weights_folder);
    ANE_TRY(status);
    if (weights->size)
        ANE_TRY(ane_file_replace_in(folder, CONTENTS "/weights/weight.bin", weights->data,
                                    weights->size));
    ANE_TRY(ane_file_replace_in(folder, CONTENTS "/model.mlmodel", model->data, model->length));
    return ane_file_replace_in(folder, "Manifest.json", MANIFEST, strlen(MANIFEST));
}

static ane_status check_destination(const char *path) {
    const char *ending = strrchr(path, '.');
    if (!ending || strcmp(ending, ".mlpackage") != 0)
        return ane_fail(ANE_E_ARGUMENT, "%s: the name of a Core ML package must end in .mlpackage",
                        path);
    char *contents = ane_path_join(path, CONTENTS);
    if (!contents) return ANE_E_MEMORY;
    bool other = ane_path_exists(path) && !ane_is_folder(contents);
    free(contents);
    if (!other) return ANE_OK;
    return ane_fail(ANE_E_ARGUMENT, "%s exists and is not a Core ML package, so it was left alone",
                    path);
}

static ane_status save(const char *path, const ane_text *model, const ane_mil_blob *weights) {
    ANE_TRY(check_destination(path));
    char *staged = ane_format("%s.%ld.tmp", path, (long)getpid());
    if (!staged) return ANE_E_MEMORY;
    ane_status status = ANE_OK;
    if (mkdir(staged, 0777) != 0) {
        status = ane_fail(ANE_E_IO, "cannot write %s: %s", path, strerror(errno));
    } else {
        status = fill(staged, model, weights);
        if (!status) status = ane_folder_replace(staged, path);
        if (status) ane_folder_remove(staged);
    }
    free(staged);
    return status;
}

ane_status ane_coreml_save_package(const char *path, const ane_text *model,
                                   const ane_mil_blob *weights) {
    // A shell completes the name of a folder with a slash.
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/') length--;
    char *trimmed = ane_strndup(path, length);
    if (!trimmed) return ANE_E_MEMORY;
    ane_status status = save(trimmed, model, weights);
    free(trimmed);
    return status;
}
