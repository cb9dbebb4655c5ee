#include "ane_train/cpu/blas.h"

#include "ane_train/cpu/cpu.h"

#if defined(__APPLE__) && !defined(ANE_WITHOUT_BLAS)
// Recent SDKs mark the classic interface as deprecated, but only it is in every release of macOS.
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
#include <Accelerate/Accelerate.h>
#elif !defined(ANE_WITHOUT_BLAS)
#define USES_OPENBLAS
#include <cblas.h>
#include <pthread.h>
#endif

enum { LEAST_SIDE = 32, LARGE_MATMUL = 1 << 22 };

#ifdef USES_OPENBLAS
static struct {
    pthread_mutex_t lock;
    int callers, host_threads;
} openblas = {.lock = PTHREAD_MUTEX_INITIALIZER};

// Our threads have divided the work already, so OpenBLAS must not divide it again among its own.
static void limit_openblas_threads(void) {
    pthread_mutex_lock(&openblas.lock);
    if (openblas.callers++ == 0) openblas.host_threads = openblas_get_num_threads();
    openblas_set_num_threads(1);
    pthread_mutex_unlock(&openblas.lock);
}

// Restores the host program's setting. OpenBLAS's OpenMP build keeps one for each calling thread,
// so every caller restores its own. Its pthreads build has one for all, which the last caller
// restores.
static void restore_openblas_threads(void) {
    pthread_mutex_lock(&openblas.lock);
    if (--openblas.callers == 0 || openblas_get_parallel() == OPENBLAS_OPENMP)
        openblas_set_num_threads(openblas.host_threads);
    pthread_mutex_unlock(&openblas.lock);
}
#endif

// Returns NULL if BLAS can be used.
static const char *why_unusable(void) {
#if defined(ANE_WITHOUT_BLAS)
    return "this build was not configured with -DANE_TRAIN_BLAS=ON";
#elif defined(USES_OPENBLAS)
    if (openblas_get_parallel() != OPENBLAS_SEQUENTIAL) return NULL;
    return "this OpenBLAS is the sequential build, which several threads cannot safely call";
#else
    return NULL;
#endif
}

ane_status ane_cpu_check_blas_from(float blas_from) {
    if (blas_from == ANE_AUTO || blas_from == 0) return ANE_OK;
    if (!(blas_from > 0))
        return ane_fail(ANE_E_ARGUMENT, "blas_from must be 0 or more, not %g", blas_from);
    const char *why = why_unusable();
    return why ? ane_fail(ANE_E_UNAVAILABLE, "the BLAS cannot be used: %s", why) : ANE_OK;
}

// Accelerate can use Apple's matrix unit, which our kernels cannot. OpenBLAS is faster only than
// the portable kernels.
double ane_cpu_blas_default(ane_isa isa) {
#ifdef __APPLE__
    (void)isa;
    return LARGE_MATMUL;
#else
    return isa == ANE_ISA_PORTABLE ? LARGE_MATMUL : 0;
#endif
}

bool ane_cpu_blas_takes(const ane_value *node, double least) {
    size_t m = ane_cpu_dim(node, -2), n = ane_cpu_dim(node, -1);
    size_t k = ane_cpu_dim(node->operands[0], node->attributes.transpose_a ? -2 : -1);
    if (least == 0 || (double)m * (double)n * (double)k < least) return false;
    return m >= LEAST_SIDE && n >= LEAST_SIDE && k >= LEAST_SIDE && !why_unusable();
}

// Computes this part's rows of C [m, n] = A [m, k] B [k, n], for each matrix of the stack.
void ane_cpu_blas_kernel(const ane_cpu_step *step, const ane_cpu_part *part) {
#ifdef ANE_WITHOUT_BLAS
    (void)step, (void)part;  // No plan has such a step, as ane_cpu_blas_takes() is always false.
#else
    const ane_cpu_matmul *p = &step->matmul;
    ane_cpu_range rows = ane_cpu_share(part, p->m, ANE_CPU_LINE);
    size_t skipped = p->a.transposed ? rows.begin : rows.begin * p->k;
#ifdef USES_OPENBLAS
    limit_openblas_threads();
#endif
    for (size_t i = 0; i < p->matrices && rows.begin < rows.end; i++)
        cblas_sgemm(CblasRowMajor, p->a.transposed ? CblasTrans : CblasNoTrans,
                    p->b.transposed ? CblasTrans : CblasNoTrans, (int)(rows.end - rows.begin),
                    (int)p->n, (int)p->k, 1, step->in[0] + i * p->m * p->k + skipped,
                    (int)p->a.row_stride, step->in[1] + i * p->k * p->n, (int)p->b.row_stride, 0,
                    step->out + (i * p->m + rows.begin) * p->n, (int)p->n);
#ifdef USES_OPENBLAS
    restore_openblas_threads();
#endif
#endif
}
