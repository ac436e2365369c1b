/* Arrays in NumPy's .npy files: a magic string, a Python dictionary, and the elements. */
#include "runtime/files/npy.h"

#include "runtime/files/files.h"
#include "runtime/files/replace.h"
#include "runtime/objects/array.h"
#include "support/integer.h"
#include "weft/npy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAGIC_BYTES = 6, LONGEST_HEADER = 1 << 16, HEADER_ALIGNMENT = 64 };

static const char *const codes[DTYPE_COUNT] = {
    [WF_BOOL] = "b1", [WF_I8] = "i1",  [WF_I16] = "i2", [WF_I32] = "i4", [WF_I64] = "i8",
    [WF_U8] = "u1",   [WF_U16] = "u2", [WF_U32] = "u4", [WF_U64] = "u8", [WF_F16] = "f2",
    [WF_BF16] = "V2", [WF_F32] = "f4", [WF_F64] = "f8", [WF_C64] = "c8", [WF_C128] = "c16"};

static const char *code_of(wf_dtype dtype) {
    return dtype_is_narrow(dtype) ? "V1" : codes[dtype];
}

static bool accept_token(const char **next, const char *token) {
    *next += strspn(*next, " \t\r\n");
    if (strncmp(*next, token, strlen(token)) != 0) return false;
    *next += strlen(token);
    return true;
}

static void expect_token(const char **next, const char *token) {
    if (!accept_token(next, token))
        error_raise(WF_ERROR_PARSE, "the .npy header is malformed: expected '%s'", token);
}

static const char *parse_string(arena *memory, const char **next) {
    const char *quote = accept_token(next, "\"") ? "\"" : "'";
    if (*quote == '\'') expect_token(next, quote);
    const char *start = *next;
    size_t size = strcspn(start, quote);
    *next += size;
    expect_token(next, quote);
    return arena_format(memory, "%.*s", (int)size, start);
}

static void parse_element_type(arena *memory, const char **next, npy_header *header) {
    if (accept_token(next, "["))
        error_raise(WF_ERROR_UNSUPPORTED, "expected an array of numbers, but it holds records");
    const char *descr = parse_string(memory, next);
    header->big_endian = *descr == '>';
    const char *code = descr + (*descr && strchr("<>|=", *descr));
    header->is_untyped = !strcmp(code, "V1");
    /* ml_dtypes writes f1 for this one type, and NumPy cannot read it back. */
    header->type.dtype = !strcmp(code, "f1") ? WF_F8E5M2 : WF_U8;
    if (header->is_untyped || header->type.dtype == WF_F8E5M2) return;
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (strcmp(code, code_of((wf_dtype)i)) != 0) continue;
        header->type.dtype = (wf_dtype)i;
        return;
    }
    error_raise(WF_ERROR_UNSUPPORTED,
                "the element type is '%.40s'; expected b1, i1 to i8, u1 to u8, f2 to f8, c8, c16, "
                "V2 for bf16, or V1 for a narrow type",
                descr);
}

static void parse_shape(arena *memory, const char **next, ir_type *type) {
    LIST(int64_t) dims = {0};
    expect_token(next, "(");
    while (!accept_token(next, ")")) {
        char *end;
        errno = 0;
        PUSH(memory, dims, strtoll(*next, &end, 10));
        if (end == *next || errno)
            error_raise(WF_ERROR_PARSE, "the .npy header is malformed: expected a 64-bit size");
        *next = end;
        accept_token(next, "L"); /* Python 2 */
        if (accept_token(next, ",")) continue;
        expect_token(next, ")");
        break;
    }
    type->rank = dims.count;
    type->dims = dims.at;
}

static npy_header parse_dictionary(arena *memory, const char *next) {
    npy_header header = {0};
    enum { DESCR = 1, ORDER = 2, SHAPE = 4 };
    int seen = 0;
    expect_token(&next, "{");
    for (bool more = true; more && !accept_token(&next, "}");) {
        const char *key = parse_string(memory, &next);
        expect_token(&next, ":");
        if (!strcmp(key, "descr")) {
            seen |= DESCR;
            parse_element_type(memory, &next, &header);
        } else if (!strcmp(key, "fortran_order")) {
            seen |= ORDER;
            header.fortran_order = accept_token(&next, "True");
            if (!header.fortran_order) expect_token(&next, "False");
        } else if (!strcmp(key, "shape")) {
            seen |= SHAPE;
            parse_shape(memory, &next, &header.type);
        } else {
            error_raise(WF_ERROR_PARSE, "the .npy header has the unknown key '%.40s'", key);
        }
        more = accept_token(&next, ",");
        if (!more) expect_token(&next, "}");
    }
    if (seen != (DESCR | ORDER | SHAPE))
        error_raise(WF_ERROR_PARSE, "expected descr, fortran_order and shape in the .npy header");
    if (ir_type_check(header.type)) error_raise_last();
    return header;
}

static size_t read_some(FILE *file, void *bytes, size_t size) {
    size_t found = fread(bytes, 1, size, file);
    if (!ferror(file)) return found;
    file_error("read", "it");
    error_raise_last();
}

static void read_header_part(FILE *file, void *bytes, size_t size) {
    if (read_some(file, bytes, size) < size)
        error_raise(WF_ERROR_PARSE, "truncated: expected more of the .npy header");
}

npy_header npy_read_header(arena *memory, FILE *file) {
    unsigned char magic[MAGIC_BYTES] = {0}, version[2];
    size_t found = read_some(file, magic, MAGIC_BYTES);
    if (!found || memcmp(magic, NPY_MAGIC, found) != 0)
        error_raise(WF_ERROR_PARSE, "expected a .npy file, which starts with \\x93NUMPY, but it %s",
                    !found                    ? "is empty"
                    : !memcmp(magic, "PK", 2) ? "is a zip archive, such as .npz"
                                              : "does not");
    read_header_part(file, version, 2);
    if (version[0] < 1 || version[0] > 3)
        error_raise(WF_ERROR_UNSUPPORTED, "expected .npy version 1, 2 or 3, but it is %d.%d",
                    version[0], version[1]);
    uint32_t size = 0;
    read_header_part(file, &size, version[0] == 1 ? 2 : 4);
    if (size > LONGEST_HEADER)
        error_raise(WF_ERROR_LIMIT, "the .npy header has %" PRIu32 " bytes; expected at most %d",
                    size, LONGEST_HEADER);
    char *dictionary = NEW_ARRAY(memory, char, size + 1);
    read_header_part(file, dictionary, size);
    return parse_dictionary(memory, dictionary);
}

void npy_write_header(text *out, ir_type type) {
    text dictionary = {.memory = out->memory};
    bool ordered = dtype_size(type.dtype) > 1 && type.dtype != WF_BF16;
    text_format(&dictionary, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                ordered ? '<' : '|', code_of(type.dtype));
    for (int i = 0; i < type.rank; i++)
        text_format(&dictionary, "%s%" PRId64, i ? ", " : "", type.dims[i]);
    text_format(&dictionary, "%s), }", type.rank == 1 ? "," : "");
    int before = MAGIC_BYTES + 4;
    uint16_t size =
        (uint16_t)(round_up(before + (int64_t)dictionary.size + 1, HEADER_ALIGNMENT) - before);
    text_append(out, NPY_MAGIC "\1\0", MAGIC_BYTES + 2);
    text_append(out, &size, sizeof size);
    text_format(out, "%-*s\n", size - 1, dictionary.data);
}

static void check_size(ir_type type, int64_t found) {
    if (found < ir_bytes(type))
        error_raise(WF_ERROR_PARSE,
                    "truncated: expected %" PRId64 " bytes of %s, but found %" PRId64,
                    ir_bytes(type), ir_type_name(type).text, found);
    if (found > ir_bytes(type))
        error_raise(WF_ERROR_PARSE, "expected the file to end after %" PRId64 " bytes of %s",
                    ir_bytes(type), ir_type_name(type).text);
}

/* A file's size is checked first, so that a damaged shape asks for no memory. A pipe has none. */
static char *read_elements(arena *memory, FILE *file, ir_type type) {
    struct stat status;
    if (!fstat(fileno(file), &status) && S_ISREG(status.st_mode))
        check_size(type, status.st_size - ftell(file));
    size_t one_too_many = (size_t)ir_bytes(type) + 1;
    char *elements = NEW_ARRAY(memory, char, one_too_many);
    check_size(type, (int64_t)read_some(file, elements, one_too_many));
    return elements;
}

static void swap_bytes(char *elements, ir_type type) {
    int size = dtype_size(dtype_part(type.dtype));
    for (char *number = elements, *end = number + ir_bytes(type); number < end; number += size)
        for (int low = 0, high = size - 1; low < high; low++, high--) {
            char byte = number[low];
            number[low] = number[high];
            number[high] = byte;
        }
}

static char *to_row_major(arena *memory, const char *elements, ir_type type) {
    int64_t size = dtype_size(type.dtype), strides[WF_MAX_RANK], index[WF_MAX_RANK] = {0};
    for (int d = 0; d < type.rank; d++) strides[d] = d ? strides[d - 1] * type.dims[d - 1] : size;
    char *rows = NEW_ARRAY(memory, char, ir_bytes(type));
    int64_t from = 0;
    for (int64_t to = 0, end = ir_bytes(type); to < end; to += size) {
        memcpy(rows + to, elements + from, (size_t)size);
        for (int d = type.rank - 1; d >= 0; d--) {
            from += strides[d];
            if (++index[d] < type.dims[d]) break;
            from -= index[d] * strides[d];
            index[d] = 0;
        }
    }
    return rows;
}

typedef struct {
    wf_context *context;
    const wf_dtype *expected; /* NULL for whichever the file says */
    FILE *file;
    wf_array *array;
} loading;

static wf_dtype loaded_dtype(npy_header header, const wf_dtype *expected) {
    if (!expected && header.is_untyped)
        error_raise(WF_ERROR_UNSUPPORTED, "the element type is 'V1', which may be any narrow type; "
                                          "name it with wf_array_load_as");
    if (!expected) return header.type.dtype;
    if (header.is_untyped ? !dtype_is_narrow(*expected) : header.type.dtype != *expected)
        error_raise(WF_ERROR_TYPE, "expected %s, but it holds %s", dtypes[*expected].name,
                    header.is_untyped ? "a narrow type" : dtypes[header.type.dtype].name);
    return *expected;
}

static void load(arena *memory, void *data) {
    loading *job = data;
    npy_header header = npy_read_header(memory, job->file);
    ir_type type = ir_tensor(loaded_dtype(header, job->expected), ir_shape(header.type));
    char *elements = read_elements(memory, job->file, type);
    if (header.big_endian) swap_bytes(elements, type);
    if (header.fortran_order) elements = to_row_major(memory, elements, type);
    if (type.dtype == WF_BOOL)
        for (int64_t i = ir_elements(type) - 1; i >= 0; i--) elements[i] = (char)(elements[i] != 0);
    job->array = wf_array_from_host(job->context, type.dtype, type.rank, type.dims, elements);
    if (!job->array) error_raise_last();
}

static wf_array *load_file(wf_context *context, const char *path, const wf_dtype *expected) {
    if (!context) return FAIL_NULL(NULL_ERROR("context"));
    if (!path) return FAIL_NULL(error_set(WF_ERROR_ARGUMENT, "wf_array_load: the path is NULL"));
    loading job = {context, expected, fopen(path, "rbe"), NULL};
    if (!job.file) return FAIL_NULL(file_error("read", path));
    wf_status status = with_arena(load, &job);
    fclose(job.file);
    if (status) error_set(status, "%s: %s", path, wf_last_error());
    return job.array;
}

wf_array *wf_array_load(wf_context *context, const char *path) {
    return load_file(context, path, NULL);
}

wf_array *wf_array_load_as(wf_context *context, const char *path, wf_dtype dtype) {
    return ir_type_check((ir_type){.dtype = dtype}) ? NULL : load_file(context, path, &dtype);
}

typedef struct {
    const wf_array *array;
    const char *path;
    file_set *files;
} saving;

static void save(arena *memory, void *data) {
    const saving *job = data;
    text header = {.memory = memory};
    npy_write_header(&header, job->array->type);
    size_t bytes = (size_t)ir_bytes(job->array->type);
    char *whole = NEW_ARRAY(memory, char, header.size + bytes);
    memcpy(whole, header.data, header.size);
    if (wf_array_to_host(job->array, whole + header.size, bytes) ||
        file_set_add(job->files, job->path, whole, header.size + bytes))
        error_raise_last();
}

wf_status wf_array_save(const wf_array *array, const char *path) {
    if (!array) return NULL_ERROR("array");
    if (!path) return error_set(WF_ERROR_ARGUMENT, "wf_array_save: the path is NULL");
    file_set files = {0};
    return file_set_finish(&files, with_arena(save, &(saving){array, path, &files}));
}

wf_status wf_array_save_all(int count, wf_array *const *arrays, const char *const *paths) {
    if (count < 0 || (count && (!arrays || !paths)))
        return error_set(WF_ERROR_ARGUMENT, "wf_array_save_all: expected %d arrays and paths",
                         count);
    for (int i = 0; i < count; i++) {
        if (!arrays[i]) return NULL_ERROR("array");
        if (!paths[i]) return error_set(WF_ERROR_ARGUMENT, "wf_array_save_all: path %d is NULL", i);
    }
    file_set files = {0};
    wf_status status = WF_OK;
    for (int i = 0; i < count && !status; i++)
        status = with_arena(save, &(saving){arrays[i], paths[i], &files});
    return file_set_finish(&files, status);
}
