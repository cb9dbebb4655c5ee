// Reads image files, and folders of them with a subfolder for each class.
#include <string.h>

#include "ane_train/base/unicode.h"
#include "datasets/images/load.h"
#include "datasets/targets.h"

enum { DEEPEST_FOLDER = 8 };

// Formats that cannot be decoded are here too, so that they are refused rather than passed over.
bool ane_image_has_ending(const char *name) {
    static const char *const endings[] = {".png", ".jpg",  ".jpeg", ".jpe",  ".jfif", ".bmp",
                                          ".gif", ".pgm",  ".ppm",  ".pnm",  ".heic", ".heif",
                                          ".tif", ".tiff", ".webp", ".avif", NULL};
    return ane_data_has_ending(name, endings);
}

typedef struct {
    ane_data *data;
    ane_names classes;
    size_t label_capacity, skipped;
} image_list;

static ane_status add_files(image_list *found, const char *folder, const ane_names *files) {
    for (size_t i = 0; i < files->count; i++) {
        if (!ane_image_has_ending(files->items[i])) {
            found->skipped++;
            continue;
        }
        char *path = ane_path_join(folder, files->items[i]);
        ane_status status =
            path ? ane_names_add(&found->data->files, path, strlen(path), NULL) : ANE_E_MEMORY;
        free(path);
        ANE_TRY(status);
    }
    return ANE_OK;
}

static ane_status add_tree(image_list *found, const char *parent, const char *name, int depth) {
    if (depth > DEEPEST_FOLDER)
        return ane_fail(ANE_E_FORMAT, "%s: folders are nested over the limit of %d deep", parent,
                        DEEPEST_FOLDER);
    char *path = ane_path_join(parent, name);
    if (!path) return ANE_E_MEMORY;
    ane_data_listing listing;
    ane_status status = ane_data_list_folder(path, &listing);
    if (!status) status = add_files(found, path, &listing.files);
    for (size_t i = 0; !status && i < listing.folders.count; i++)
        status = add_tree(found, path, listing.folders.items[i], depth + 1);
    ane_data_listing_free(&listing);
    free(path);
    return status;
}

static ane_status add_class(image_list *found, const char *parent, const char *name) {
    ane_data *data = found->data;
    size_t first = data->files.count;
    ANE_TRY(add_tree(found, parent, name, 1));
    if (data->files.count == first) {
        ane_data_note(data, "The folder %s has no images, and is not a class.",
                      ane_data_quote(name, strlen(name)).text);
        return ANE_OK;
    }
    ANE_TRY(ane_reserve(&data->labels, &found->label_capacity, data->files.count, sizeof(int32_t)));
    ane_text valid = {0};
    ane_utf8_repair(name, strlen(name), &valid);
    int32_t label = 0;
    ane_status status = ane_text_status(&valid);
    if (!status) status = ane_names_add(&found->classes, valid.data, valid.length, &label);
    ane_text_free(&valid);
    for (size_t i = first; i < data->files.count; i++) data->labels[i] = label;
    return status;
}

static ane_status gather(image_list *found, const char *path, const ane_data_listing *listing) {
    ane_data *data = found->data;
    for (size_t i = 0; i < listing->folders.count; i++)
        ANE_TRY(add_class(found, path, listing->folders.items[i]));
    size_t labelled = data->files.count;
    if (labelled && !data->for_prediction)
        found->skipped += listing->files.count;
    else
        ANE_TRY(add_files(found, path, &listing->files));
    if (!data->files.count)
        return ane_fail(
            ANE_E_FORMAT,
            "%s: found no data; expected MNIST's IDX files, x.npy and y.npy, train.csv, "
            "or a folder of images for each class",
            path);
    if (found->skipped)
        ane_data_note(data, "Skipped files that are not images in a class's folder (%zu).",
                      found->skipped);
    if (data->files.count == labelled) return ANE_OK;
    free(data->labels);
    data->labels = NULL;
    if (data->for_prediction) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "%s: its images have no labels; put each class's in a subfolder",
                    path);
}

ane_status ane_data_read_image_folder(const char *path, const ane_data_listing *listing,
                                      const ane_data_options *options, ane_data *data) {
    if (options->task == ANE_TASK_NUMBERS || options->label)
        return ane_fail(ANE_E_ARGUMENT, "%s: the targets of images are their folders' names", path);
    image_list found = {.data = data};
    ane_status status = gather(&found, path, listing);
    data->info.samples = data->files.count;
    data->origin = ANE_DATA_ORIGIN_FILE;
    if (!status && data->labels) status = ane_data_name_classes(data, path, &found.classes);
    ane_names_free(&found.classes);
    return status ? status : ane_image_load_files(path, NULL, options, data);
}

ane_status ane_data_read_image_file(ane_data_stream *stream, const ane_data_options *options,
                                    ane_data *data) {
    const char *path = ane_data_stream_name(stream);
    ANE_TRY(ane_names_add(&data->files, path, strlen(path), NULL));
    ANE_TRY(ane_image_load_files(path, stream, options, data));
    if (data->for_prediction) return ANE_OK;
    return ane_fail(
        ANE_E_FORMAT,
        "%s: a single image has no label; give a folder with a subfolder for each class", path);
}
