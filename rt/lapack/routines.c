/* The routines that wf_builtin_lapack calls, and the arguments of each. A call's results are the
 * arrays that its routine writes, in the routine's order: the matrix first and `info` last.
 * Exported programs rely on that, so a routine's results never change. */
#include "rt/lapack/lapack.h"

#include <string.h>

static bool is_complex(const lapack_job *job) {
    return job->dtype != job->real_dtype;
}

static int64_t shorter_side(const lapack_job *job) {
    return job->rows < job->columns ? job->rows : job->columns;
}

static void add_address(lapack_job *job, const void *address) {
    job->arguments[job->argument_count++] = (void *)address;
}

static void add_number(lapack_job *job, int64_t number) {
    job->numbers[job->argument_count] = (int)number;
    add_address(job, &job->numbers[job->argument_count]);
}

/* For an array that the routine, with these options, does not touch. */
static void add_unused(lapack_job *job) {
    add_number(job, 0);
}

/* The current matrix's part of the next result. */
static void add_result(lapack_job *job, wf_dtype dtype, int64_t elements) {
    const wf_buffer *result = NULL;
    if (job->result_count < job->frame->result_count)
        result = &job->frame->results[job->result_count++];
    if (!result || result->dtype != dtype ||
        lapack_elements(result) != (__int128)job->batch * elements) {
        job->is_malformed = true;
        add_unused(job);
        return;
    }
    size_t offset = (size_t)(job->matrix * elements) * lapack_element_bytes(dtype);
    add_address(job, (char *)result->data + offset);
}

/* With its leading dimension. */
static void add_matrix(lapack_job *job, bool is_wanted, int64_t rows, int64_t columns) {
    if (is_wanted)
        add_result(job, job->dtype, rows * columns);
    else
        add_unused(job);
    add_number(job, rows);
}

static void add_operand(lapack_job *job) {
    add_matrix(job, true, job->rows, job->columns);
}

/* Those of a real matrix come as two arrays, of their real and their imaginary parts. */
static void add_eigenvalues(lapack_job *job) {
    add_result(job, job->dtype, job->rows);
    if (!is_complex(job)) add_result(job, job->dtype, job->rows);
}

static int64_t below_diagonal(const lapack_job *job) {
    return job->rows ? job->rows - 1 : 0;
}

static void add_work(lapack_job *job) {
    add_address(job, job->work.data);
    add_number(job, job->work.count);
}

static void add_real_work(lapack_job *job, int64_t count) {
    job->real_work.count = count;
    add_address(job, job->real_work.data);
}

static void add_integer_work(lapack_job *job, int64_t count) {
    job->integer_work.count = count;
    add_address(job, job->integer_work.data);
}

static void add_info(lapack_job *job) {
    add_result(job, WF_I32, 1);
}

/* The sizes of workspaces below are those of LAPACK 3.11's manual pages. */
static void list_syevd(lapack_job *job) {
    int64_t n = job->rows;
    add_address(job, &job->options[0]);
    add_address(job, "L");
    add_number(job, n);
    add_operand(job);
    add_result(job, job->real_dtype, n);
    add_work(job);
    if (is_complex(job)) {
        add_real_work(job, job->options[0] == 'V' ? 1 + 5 * n + 2 * n * n : n);
        add_number(job, job->real_work.count);
    }
    add_integer_work(job, 3 + 5 * n);
    add_number(job, job->integer_work.count);
    add_info(job);
}

static void list_gesdd(lapack_job *job) {
    int64_t m = job->rows, n = job->columns, k = shorter_side(job);
    bool has_vectors = job->options[0] != 'N', is_full = job->options[0] == 'A';
    add_address(job, &job->options[0]);
    add_number(job, m);
    add_number(job, n);
    add_operand(job);
    add_result(job, job->real_dtype, k);
    add_matrix(job, has_vectors, m, is_full ? m : k);
    add_matrix(job, has_vectors, is_full ? n : k, n);
    add_work(job);
    if (is_complex(job)) add_real_work(job, 7 * k + (has_vectors ? 2 * m * n + 3 * k * k : 0));
    add_integer_work(job, 8 * k);
    add_info(job);
}

static void list_geev(lapack_job *job) {
    int64_t n = job->rows;
    add_address(job, &job->options[0]);
    add_address(job, &job->options[1]);
    add_number(job, n);
    add_operand(job);
    add_eigenvalues(job);
    add_matrix(job, job->options[0] == 'V', n, n);
    add_matrix(job, job->options[1] == 'V', n, n);
    add_work(job);
    if (is_complex(job)) add_real_work(job, 2 * n);
    add_info(job);
}

/* It sorts nothing, and so needs no function to select with, and no flags. */
static void list_gees(lapack_job *job) {
    int64_t n = job->rows;
    add_address(job, &job->options[0]);
    add_address(job, "N");
    add_address(job, NULL);
    add_number(job, n);
    add_operand(job);
    add_number(job, 0); /* takes the count of those selected */
    add_eigenvalues(job);
    add_matrix(job, job->options[0] == 'V', n, n);
    add_work(job);
    if (is_complex(job)) add_real_work(job, n);
    add_unused(job);
    add_info(job);
}

static void list_gehrd(lapack_job *job) {
    add_number(job, job->rows);
    add_number(job, 1); /* the range of rows to reduce: all */
    add_number(job, job->rows);
    add_operand(job);
    add_result(job, job->dtype, below_diagonal(job));
    add_work(job);
    add_info(job);
}

static void list_sytrd(lapack_job *job) {
    add_address(job, &job->options[0]);
    add_number(job, job->rows);
    add_operand(job);
    add_result(job, job->real_dtype, job->rows);
    add_result(job, job->real_dtype, below_diagonal(job));
    add_result(job, job->dtype, below_diagonal(job));
    add_work(job);
    add_info(job);
}

static void list_geqp3(lapack_job *job) {
    add_number(job, job->rows);
    add_number(job, job->columns);
    add_operand(job);
    add_result(job, WF_I32, job->columns);
    add_result(job, job->dtype, shorter_side(job));
    add_work(job);
    if (is_complex(job)) add_real_work(job, 2 * (int64_t)job->columns);
    add_info(job);
}

const lapack_routine lapack_routines[LAPACK_ROUTINES] = {
    {"syevd", "heevd", 1, "NV", MATRIX_HERMITIAN, false, 1, list_syevd},
    {"gesdd", "gesdd", 1, "NSA", MATRIX_ANY, false, 4, list_gesdd},
    {"geev", "geev", 2, "NV", MATRIX_SQUARE, false, 0, list_geev},
    {"gees", "gees", 1, "NV", MATRIX_SQUARE, false, 0, list_gees},
    {"gehrd", "gehrd", 0, "", MATRIX_SQUARE, false, 0, list_gehrd},
    {"sytrd", "hetrd", 1, "LU", MATRIX_HERMITIAN, false, 0, list_sytrd},
    {"geqp3", "geqp3", 0, "", MATRIX_ANY, true, 0, list_geqp3},
};

const lapack_routine *lapack_find_routine(const char *attribute, const char **options) {
    size_t length = strcspn(attribute, " ");
    *options = attribute + length + (attribute[length] == ' ');
    for (int i = 0; i < LAPACK_ROUTINES; i++) {
        const lapack_routine *routine = &lapack_routines[i];
        if (strlen(routine->name) != length || memcmp(routine->name, attribute, length) != 0)
            continue;
        size_t count = strspn(*options, routine->letters);
        if (count == (size_t)routine->option_count && !(*options)[count]) return routine;
    }
    return NULL;
}
