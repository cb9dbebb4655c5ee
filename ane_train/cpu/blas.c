#include "ane_train/cpu/blas.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

enum { ROW_MAJOR = 101, AS_STORED = 111, TRANSPOSED = 112, LEAST_SIDE = 32 };

static struct {
    // The classic interface, which every release of either library has.
    void (*sgemm)(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                  const float *a, int a_stride, const float *b, int b_stride, float beta, float *c,
                  int c_stride);
    int (*get_threads)(void);
    void (*set_threads)(int threads);
    pthread_mutex_t lock;
    int users, host_threads;
} blas = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void find(void *library, const char *name, void *function) {
    void *symbol = dlsym(library, name);
    memcpy(function, &symbol, sizeof symbol);
}

static void open_library(void) {
#ifdef __APPLE__
    const char *name = "/System/Library/Frameworks/Accelerate.framework/Accelerate";
#else
    const char *name = "libopenblas.so.0";
#endif
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library) return;
    find(library, "cblas_sgemm", &blas.sgemm);
    find(library, "openblas_get_num_threads", &blas.get_threads);
    find(library, "openblas_set_num_threads", &blas.set_threads);
    // A build without threads has no locks either, so our threads could not share it.
    int (*is_parallel)(void);
    find(library, "openblas_get_parallel", &is_parallel);
    if (is_parallel && is_parallel() != 1) blas.sgemm = NULL;
}

bool ane_blas_takes(const ane_value *node, double least) {
    size_t m = ane_dim(node, -2), n = ane_dim(node, -1);
    size_t k = ane_dim(node->operands[0], node->attributes.transpose_a ? -2 : -1);
    if (least == 0 || (double)m * (double)n * (double)k < least) return false;
    if (m < LEAST_SIDE || n < LEAST_SIDE || k < LEAST_SIDE) return false;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_library);
    return blas.sgemm;
}

bool ane_blas_has_threads(void) {
    return !blas.get_threads || !blas.set_threads;
}

void ane_blas_enter(void) {
    if (ane_blas_has_threads()) return;
    pthread_mutex_lock(&blas.lock);
    if (blas.users++ == 0) {
        blas.host_threads = blas.get_threads();
        blas.set_threads(1);
    }
    pthread_mutex_unlock(&blas.lock);
}

void ane_blas_leave(void) {
    if (ane_blas_has_threads()) return;
    pthread_mutex_lock(&blas.lock);
    if (--blas.users == 0) blas.set_threads(blas.host_threads);
    pthread_mutex_unlock(&blas.lock);
}

void ane_blas_kernel(const ane_cpu_step *step, const ane_cpu_part *part) {
    const ane_product *p = &step->product;
    ane_cpu_range rows = ane_cpu_share(part, p->m, ANE_LINE);
    size_t skipped = p->a.transposed ? rows.begin : rows.begin * p->k;
    for (size_t i = 0; i < p->matrices && rows.begin < rows.end; i++)
        blas.sgemm(ROW_MAJOR, p->a.transposed ? TRANSPOSED : AS_STORED,
                   p->b.transposed ? TRANSPOSED : AS_STORED, (int)(rows.end - rows.begin),
                   (int)p->n, (int)p->k, 1, step->in[0] + i * p->m * p->k + skipped,
                   (int)p->a.row_stride, step->in[1] + i * p->k * p->n, (int)p->b.row_stride, 0,
                   step->out + (i * p->m + rows.begin) * p->n, (int)p->n);
}
