#include "cli/train/metrics_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/support/paths.h"

static const char LINE_ENDING[] = "}\n";

// Appends one line of the file to `kept`, unless it is empty, is of a step after metrics->step, or
// is the half-written last line of a killed run. Other lines that are not ours are kept.
static void keep_line(cli_metrics_file *metrics, const char *line, size_t length, bool is_last,
                      ane_text *kept) {
    while (length && strchr(" \t\r", line[length - 1])) length--;
    cJSON *entry = cJSON_ParseWithLength(line, length);
    double step = cli_json_number(entry, "step");
    if (length && (entry || !is_last) && !(step > (double)metrics->step)) {
        ane_text_append(kept, line, length);
        ane_text_append(kept, "\n", 1);
        metrics->awaits_validation = step == (double)metrics->step && line[length - 1] == '}' &&
                                     !cJSON_HasObjectItem(entry, "validation_loss");
    }
    cJSON_Delete(entry);
}

// Sets metrics->size to the length of the lines that stay. If those are not simply the start of
// the file, it replaces the file with them.
static cli_status keep_earlier_lines(cli_metrics_file *metrics, const char *path) {
    ane_bytes file;
    CLI_TRY(cli_check(ane_file_read(path, SIZE_MAX / 2, &file)));
    ane_text text = {0}, kept = {0};
    ane_utf8_from_file_bytes(file.data, file.size, &text);
    const char *line = cli_string(&text), *end = line + text.length;
    while (line < end) {
        const char *newline = memchr(line, '\n', (size_t)(end - line));
        keep_line(metrics, line, (size_t)((newline ? newline : end) - line), !newline, &kept);
        line = newline ? newline + 1 : end;
    }
    const char *lines = cli_string(&kept);
    metrics->size = (int64_t)kept.length;
    bool is_prefix = kept.length <= file.size && memcmp(lines, file.data, kept.length) == 0;
    cli_status status =
        is_prefix ? CLI_DONE : cli_check(ane_file_replace(path, lines, kept.length));
    ane_text_free(&kept);
    ane_text_free(&text);
    ane_bytes_free(&file);
    return status;
}

static cli_status fail_writing(const char *path) {
    const char *cause = strerror(errno);
    return cli_fail("cannot write %s: %s", cli_safe(path), cause);
}

cli_status cli_metrics_file_open(cli_metrics_file *metrics, const char *path,
                                 const ane_progress *progress) {
    *metrics = (cli_metrics_file){.step = progress->step->step, .seconds = progress->train_seconds};
    if (ane_is_file(path)) CLI_TRY(keep_earlier_lines(metrics, path));
    metrics->file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (metrics->file < 0) return fail_writing(path);
    metrics->path = path;
    return ftruncate(metrics->file, metrics->size) == 0 ? CLI_DONE : fail_writing(path);
}

static void add_number(ane_text *line, const char *key, double value) {
    if (isfinite(value))
        ane_text_printf(line, ",\"%s\":%.7g", key, value);
    else
        ane_text_printf(line, ",\"%s\":null", key);
}

static void add_step(cli_metrics_file *metrics, const ane_progress *progress, bool numbers) {
    const ane_step *step = progress->step;
    ane_text *line = &metrics->pending;
    ane_text_printf(line, "{\"step\":%" PRId64 ",\"epoch\":%d", step->step, step->epoch);
    add_number(line, "loss", step->loss);
    if (!numbers) add_number(line, "accuracy", step->accuracy);
    add_number(line, "lr", step->lr);
    ane_text_printf(line, ",\"us\":%lld",
                    llround((progress->train_seconds - metrics->seconds) * 1e6));
    if (strcmp(step->backend, "cpu") != 0) add_number(line, "loss_scale", step->loss_scale);
    if (step->skipped) ane_text_printf(line, ",\"skipped\":true");
    if (step->ends_epoch) add_number(line, "epoch_loss", progress->epoch_loss);
    if (step->ends_epoch && !numbers) add_number(line, "epoch_accuracy", progress->epoch_accuracy);
    metrics->step = step->step;
    metrics->seconds = progress->train_seconds;
}

void cli_metrics_file_add(cli_metrics_file *metrics, const ane_progress *progress, ane_task task) {
    if (!metrics->path) return;
    const ane_score *validation = progress->step->ends_epoch ? progress->validation : NULL;
    bool numbers = task == ANE_TASK_NUMBERS;
    if (progress->step->step > metrics->step)
        add_step(metrics, progress, numbers);
    else if (validation && metrics->awaits_validation)
        metrics->size -= (int64_t)strlen(LINE_ENDING);  // The validation goes in the last line.
    else
        return;
    metrics->awaits_validation = false;
    if (validation) {
        add_number(&metrics->pending, "validation_loss", validation->loss);
        add_number(&metrics->pending, numbers ? "validation_rmse" : "validation_accuracy",
                   numbers ? validation->rmse : validation->accuracy);
    }
    ane_text_append(&metrics->pending, LINE_ENDING, strlen(LINE_ENDING));
}

cli_status cli_metrics_file_flush(cli_metrics_file *metrics, bool durable) {
    if (!metrics->path) return CLI_DONE;
    if (lseek(metrics->file, metrics->size, SEEK_SET) >= 0 &&
        ane_file_write_all(metrics->file, cli_string(&metrics->pending), metrics->pending.length) &&
        (!durable || fsync(metrics->file) == 0)) {
        metrics->size += (int64_t)metrics->pending.length;
        metrics->pending.length = 0;
        return CLI_DONE;
    }
    cli_status status = fail_writing(metrics->path);
    if (ftruncate(metrics->file, metrics->size) != 0)
        cli_warn("its last line may be cut short, until the run is resumed");
    cli_metrics_file_close(metrics);
    return status;
}

void cli_metrics_file_close(cli_metrics_file *metrics) {
    if (metrics->path) close(metrics->file);
    free(metrics->pending.data);
    *metrics = (cli_metrics_file){0};
}
