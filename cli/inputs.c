/* Reads the program and its arguments, or makes random ones. */
#include "cli.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONGEST_PROGRAM ((size_t)1 << 31)

typedef struct {
    char *bytes;
    size_t size;
} contents;

/* A file's size is known at once; a pipe's is found by reading. */
static bool read_all(int file, const char *path, contents *out) {
    struct stat status;
    size_t capacity = 0, needed = fstat(file, &status) ? 0 : (size_t)status.st_size;
    while (needed <= LONGEST_PROGRAM) {
        if (needed >= capacity) {
            capacity = (capacity ? 2 * capacity : needed) + 4096;
            char *larger = realloc(out->bytes, capacity);
            if (!larger) return fail("out of memory while reading %s", path);
            out->bytes = larger;
        }
        ssize_t found = read(file, out->bytes + out->size, capacity - out->size);
        if (!found) return true;
        if (found < 0) return fail("cannot read %s: %s", path, strerror(errno));
        needed = out->size += (size_t)found;
    }
    return fail("%s: the program's text is past the limit of 2 GiB", path);
}

static wf_array **new_list(int count) {
    return (wf_array **)calloc((size_t)count + 1, sizeof(wf_array *));
}

bool read_program(invocation *call) {
    bool piped = !strcmp(call->program, "-");
    if (piped) call->program = "<stdin>";
    int file = piped ? STDIN_FILENO : open(call->program, O_RDONLY);
    if (file < 0) return fail("cannot read %s: %s", call->program, strerror(errno));
    contents source = {0};
    bool complete = read_all(file, call->program, &source);
    if (!piped) close(file);
    if (complete)
        call->jit = wf_jit_from_text(call->context, source.bytes, source.size, call->program);
    free(source.bytes);
    if (!call->jit) return complete && fail_in_library();
    const char *constant = call->options[OPTION_CONSTANT];
    if (constant && wf_jit_set_constant(call->jit, constant)) return fail_in_library();
    call->arguments = new_list(wf_jit_argument_count(call->jit));
    call->results = new_list(wf_jit_result_count(call->jit));
    return (call->arguments && call->results) || fail("out of memory");
}

static bool is_token(const wf_array *declared) {
    return wf_array_dtype(declared) == WF_BOOL && wf_array_rank(declared) == 1 &&
           !wf_array_dims(declared)[0];
}

static bool is_symbolic(const wf_array *declared) {
    for (int i = 0; i < wf_array_rank(declared); i++)
        if (wf_array_dims(declared)[i] < 0) return true;
    return false;
}

static bool fits(const wf_array *array, const wf_array *declared) {
    if (wf_array_dtype(array) != wf_array_dtype(declared) ||
        wf_array_rank(array) != wf_array_rank(declared))
        return false;
    for (int i = 0; i < wf_array_rank(array); i++) {
        int64_t size = wf_array_dims(declared)[i];
        if (size >= 0 && size != wf_array_dims(array)[i]) return false;
    }
    return true;
}

static bool is_narrow(wf_dtype dtype) {
    return dtype > WF_C128;
}

/* A file does not say which narrow type it holds, so the program does. */
static wf_array *load_argument(const invocation *call, int index, const char *path) {
    wf_dtype dtype = wf_array_dtype(wf_jit_argument(call->jit, index));
    return is_narrow(dtype) ? wf_array_load_as(call->context, path, dtype)
                            : wf_array_load(call->context, path);
}

/* Tokens hold nothing, so their files may be left out, all together. */
bool load_arguments(invocation *call) {
    int count = wf_jit_argument_count(call->jit), needed = 0;
    for (int i = 0; i < count; i++) needed += !is_token(wf_jit_argument(call->jit, i));
    if (call->input_count != count && call->input_count != needed)
        return fail("%s takes %d input%s, but was given %d", call->program, needed,
                    needed == 1 ? "" : "s", call->input_count);
    char **next_path = call->input_paths;
    for (int i = 0; i < count; i++) {
        if (call->input_count < count && is_token(wf_jit_argument(call->jit, i))) {
            call->arguments[i] = wf_array_from_host(call->context, WF_BOOL, WF_DIMS(0), "");
            if (!call->arguments[i]) return fail_in_library();
            continue;
        }
        const char *path = *next_path++;
        call->arguments[i] = load_argument(call, i, path);
        if (!call->arguments[i]) return fail_in_library();
        const wf_array *declared = wf_jit_argument(call->jit, i);
        if (!fits(call->arguments[i], declared))
            return fail("%s holds %s, but %s expects %s as argument %d", path,
                        name_type(call->arguments[i]).text, call->program, name_type(declared).text,
                        i);
    }
    return true;
}

/* The high half of a linear congruential generator, with Knuth's constants. */
static uint32_t random_bits(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

/* Floats lie within 1 of zero and are never subnormal, which would be slow. Integers are below 8,
 * because they are often indices or trip counts. */
static uint64_t random_element(wf_dtype dtype, uint32_t bits) {
    union {
        float f32;
        double f64;
        uint64_t bits;
    } number = {.bits = 0};
    double uniform = (int32_t)bits * 0x1p-31;
    if (is_narrow(dtype)) { /* from 1 to 3, or as near as the type has */
        wf_element_set(dtype, &number, 2 + uniform);
        return number.bits;
    }
    switch (dtype) {
    case WF_BOOL: return bits >> 31;
    case WF_F16: return (bits >> 16 & 0x87FF) + 0x3400;
    case WF_BF16: return (bits >> 16 & 0x80FF) + 0x3E80;
    case WF_F32: number.f32 = (float)uniform; return number.bits;
    case WF_F64: number.f64 = uniform; return number.bits;
    default: return bits >> 29;
    }
}

bool random_arguments(invocation *call) {
    uint64_t state = 0;
    for (int i = 0; i < wf_jit_argument_count(call->jit); i++) {
        const wf_array *declared = wf_jit_argument(call->jit, i);
        if (is_symbolic(declared))
            return fail("%s has symbolic sizes, so it needs its input files", call->program);
        wf_dtype dtype = wf_array_dtype(declared);
        wf_dtype part = dtype == WF_C64 ? WF_F32 : dtype == WF_C128 ? WF_F64 : dtype;
        size_t bytes = wf_array_bytes(declared), size = wf_dtype_size(part);
        char *data = malloc(bytes + 1);
        if (!data) return fail("out of memory for an input of %s", name_type(declared).text);
        for (size_t at = 0; at < bytes; at += size) {
            uint64_t element = random_element(part, random_bits(&state));
            memcpy(data + at, &element, size);
        }
        call->arguments[i] = wf_array_from_host(call->context, dtype, wf_array_rank(declared),
                                                wf_array_dims(declared), data);
        free(data);
        if (!call->arguments[i]) return fail_in_library();
    }
    return true;
}
