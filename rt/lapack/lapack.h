/* What the files of wf_builtin_lapack share. Together they are one member of libweft_rt.a, which
 * may call libc, and nothing of Weft. */
#ifndef WEFT_RT_LAPACK_LAPACK_H
#define WEFT_RT_LAPACK_LAPACK_H

#include "weft/call.h"

#include <stdbool.h>

/* library.c */

/* Gives the address of a routine such as "dsyevd", which takes 32-bit integers; or NULL. */
typedef void *lapack_finder(const char *routine);

/* For a host that has a LAPACK already. No library is loaded then, unless WEFT_LAPACK names one. */
void lapack_provide(lapack_finder *find);

/* NULL, with the frame's message written, if there is no LAPACK or it lacks the routine. */
void *lapack_find(const char *routine, const wf_call_frame *frame);

/* Each architecture has this: the setting that gives OpenBLAS its best kernels here, or NULL. */
const char *openblas_kernels(void);

/* threads.c */

/* At once, in the process. OpenBLAS has buffers for a number that is fixed when it is built, which
 * is 64 in Debian's and SciPy's, and past that it prints or fails. */
enum { LAPACK_MOST_CALLERS = 32 };

/* Lets lapack_enter limit that library's threads, if it is OpenBLAS. */
void lapack_control_threads(void *library);

/* These go round calls from so many threads, each of which may use `own_threads` in all. */
void lapack_enter(int caller_count, int own_threads);
void lapack_leave(int caller_count);

/* routines.c */

enum { LAPACK_MOST_ARGUMENTS = 18 }; /* with the lengths that Fortran adds for its letters */

typedef struct {
    void *data;
    int64_t count;
} lapack_workspace;

/* A call of a routine on one matrix of a frame's batch. */
typedef struct {
    const wf_call_frame *frame;
    const char *options; /* letters, as LAPACK has them */
    wf_dtype dtype, real_dtype;
    int rows, columns;
    int64_t batch, matrix;
    lapack_workspace work, real_work, integer_work; /* a `work` of -1 asks for its size */

    /* Listing the arguments sets these, and the counts of real_work and integer_work. */
    void *arguments[LAPACK_MOST_ARGUMENTS];
    int numbers[LAPACK_MOST_ARGUMENTS]; /* for the argument at the same position to point to */
    int argument_count, result_count;
    bool is_malformed; /* a result is not what the routine gives */
} lapack_job;

typedef struct {
    const char *name, *complex_name; /* without the type's letter */
    int option_count;
    const char *letters; /* that an option may be */
    enum { MATRIX_ANY, MATRIX_SQUARE, MATRIX_HERMITIAN } matrix;
    bool has_pivots; /* as its second operand, and its second result */
    /* LAPACK sizes its workspace in 32 bits. That is at most so many squares of the shorter side,
     * one more matrix, and some panels. */
    int work_squares;
    void (*list_arguments)(lapack_job *job);
} lapack_routine;

enum { LAPACK_ROUTINES = 7 };
extern const lapack_routine lapack_routines[LAPACK_ROUTINES];

/* The one that an attribute such as "geev NV" names, if it takes those options; or NULL. */
const lapack_routine *lapack_find_routine(const char *attribute, const char **options);

static inline size_t lapack_element_bytes(wf_dtype dtype) {
    if (dtype == WF_C128) return 16;
    return dtype == WF_F64 || dtype == WF_C64 ? 8 : 4;
}

static inline int64_t lapack_elements(const wf_buffer *buffer) {
    int64_t count = 1;
    for (int d = 0; d < buffer->rank; d++) count *= buffer->dims[d];
    return count;
}

#endif
