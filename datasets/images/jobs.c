#include "datasets/images/jobs.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { IMAGES_TO_A_THREAD = 2 };

ane_status ane_image_read_file(const char *path, ane_data_stream *open, ane_bytes *out) {
    *out = (ane_bytes){0};
    ane_data_stream *stream = open;
    if (!stream) ANE_TRY(ane_data_stream_open(path, &stream));
    bool too_large = !ane_data_stream_gzipped(stream) &&
                     ane_data_stream_size_bound(stream) > ANE_DATA_MAX_IMAGE_BYTES;
    ane_status status =
        too_large ? ANE_OK : ane_data_stream_read_all(stream, ANE_DATA_MAX_IMAGE_BYTES, out);
    if (too_large || out->size > ANE_DATA_MAX_IMAGE_BYTES)
        status = ane_fail(ANE_E_FORMAT, "%s: the file is over the limit of %d MB", path,
                          ANE_DATA_MAX_IMAGE_BYTES >> 20);
    if (!open) ane_data_stream_free(stream);
    return status;
}

ane_status ane_image_pool_create(int threads, size_t images, ane_pool **out) {
    size_t most = (size_t)(threads > 0 ? threads : ane_usable_cores());
    return ane_pool_create((int)ANE_MIN(most, images / IMAGES_TO_A_THREAD + 1), out);
}

typedef struct {
    ane_image_work_fn *work;
    void *context;
    const ane_data *opening;
    size_t count;
    atomic_size_t next, failed_at;
    pthread_mutex_t lock;
    ane_status status;
    char error[ANE_ERROR_CAPACITY];
} image_job;

// Thread 0 is the caller's own, and so the only one that may call the program back.
static void take_images(void *context, int thread, int threads) {
    (void)threads;
    image_job *job = context;
    for (size_t index; (index = job->next++) < job->failed_at;) {
        ane_status status = job->opening && thread == 0
                                ? ane_data_report(job->opening, "reading images", index, job->count)
                                : ANE_OK;
        if (!status) status = job->work(job->context, index);
        if (!status) continue;
        pthread_mutex_lock(&job->lock);
        if (index < job->failed_at) {
            job->failed_at = index;
            job->status = status;
            snprintf(job->error, sizeof job->error, "%s", ane_last_error());
        }
        pthread_mutex_unlock(&job->lock);
    }
}

ane_status ane_image_for_each(ane_pool *pool, size_t count, ane_image_work_fn *work, void *context,
                              const ane_data *opening) {
    image_job job = {
        work, context, opening, count, .failed_at = count, .lock = PTHREAD_MUTEX_INITIALIZER};
    ane_pool_run(pool, take_images, &job);
    if (job.status) return ane_fail(job.status, "%s", job.error);
    return opening ? ane_data_report(opening, "reading images", count, count) : ANE_OK;
}
