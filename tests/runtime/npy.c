/* .npy files, against bytes laid out by hand from the format's definition and by NumPy. */
#include "tests/runtime/helpers.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#define SEEDS WEFT_SOURCE_DIR "/tests/fuzz/seeds/npy/"
#define HEADER(descr, shape) "{'descr': '" descr "', 'fortran_order': False, 'shape': " shape ", }"

static size_t read_bytes(const char *path, char *bytes, size_t most) {
    FILE *file = must_exist(fopen(path, "rb"));
    size_t size = fread(bytes, 1, most, file);
    fclose(file);
    return size;
}

static const char *file_of(int version, const char *header, const char *elements, size_t size) {
    const char *path = scratch_path("made.npy");
    FILE *file = must_exist(fopen(path, "wb"));
    uint32_t length = (uint32_t)strlen(header);
    fprintf(file, "\x93NUMPY%c%c", version, 0);
    fwrite(&length, version == 1 ? 2 : 4, 1, file);
    fputs(header, file);
    fwrite(elements, 1, size, file);
    fclose(file);
    return path;
}

Test(npy, saves_the_bytes_that_numpy_does) {
    wf_context *context = CONTEXT("threads=1");
    static const char *const paths[] = {SEEDS "f32.npy", SEEDS "scalar.npy", SEEDS "empty.npy"};
    for (int i = 0; i < 3; i++) {
        wf_array *array = must_exist(wf_array_load(context, paths[i]));
        cr_assert_eq(wf_array_dtype(array), ((wf_dtype[]){WF_F32, WF_BOOL, WF_BF16})[i]);
        ASSERT_OK(wf_array_save(array, scratch_path("saved.npy")));
        char theirs[512], ours[512];
        size_t size = read_bytes(paths[i], theirs, sizeof theirs);
        cr_assert_eq(read_bytes(scratch_path("saved.npy"), ours, sizeof ours), size);
        cr_assert_arr_eq(ours, theirs, size);
        wf_array_release(array);
    }
    wf_context_release(context);
}

Test(npy, loads_big_endian_complex_numbers_in_fortran_order) {
    wf_context *context = CONTEXT("threads=1");
    wf_array *array = must_exist(wf_array_load(context, SEEDS "fortran.npy"));
    cr_assert_arr_eq(wf_array_dims(array), ((int64_t[]){2, 3, 4}), 3 * sizeof(int64_t));
    float parts[24][2];
    ASSERT_OK(wf_array_to_host(array, parts, sizeof parts));
    for (int i = 0; i < 24; i++)
        cr_assert(parts[i][0] == (float)i && parts[i][1] == (float)i + 100);
    wf_array_release(array);
    wf_context_release(context);
}

Test(npy, takes_any_spelling_of_the_header_and_makes_bools_0_or_1) {
    wf_context *context = CONTEXT("threads=1");
    const char *header = "{\"shape\":(3L,),\"fortran_order\":True,\"descr\":\"b1\"}\n";
    wf_array *array = must_exist(wf_array_load(context, file_of(2, header, "\2\0\xFF", 3)));
    cr_assert_arr_eq(wf_array_data(array), "\1\0\1", 3);
    wf_array_release(array);
    wf_context_release(context);
}

Test(npy, a_wrong_file_says_what_was_expected) {
    static const struct {
        int version;
        wf_status status;
        const char *header, *words;
    } files[] = {
        {1, WF_ERROR_PARSE, HEADER("<f4", "(3,)"), "expected 12 bytes of f32[3], but found 8"},
        {1, WF_ERROR_PARSE, HEADER("<f4", "(1,)"), "to end after 4 bytes"},
        {1, WF_ERROR_PARSE, HEADER("<f4", "(1000000000000,)"), "truncated"},
        {1, WF_ERROR_LIMIT, HEADER("<f4", "(4294967296, 4294967296)"), "2^62"},
        {1, WF_ERROR_TYPE, HEADER("<f4", "(-2,)"), "negative"},
        {1, WF_ERROR_UNSUPPORTED, HEADER("|O", "(1,)"), "'|O'; expected b1"},
        {1, WF_ERROR_UNSUPPORTED, "{'descr': [('a', '<f4')]}", "records"},
        {1, WF_ERROR_PARSE, "{'descr': '<f8'}", "expected descr, fortran_order and shape"},
        {1, WF_ERROR_PARSE, "{'descr", "malformed"},
        {4, WF_ERROR_UNSUPPORTED, HEADER("<f8", "()"), "version 1, 2 or 3"},
    };
    wf_context *context = CONTEXT("threads=1");
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        const char *path = file_of(files[i].version, files[i].header, "12345678", 8);
        ASSERT_REFUSED(!wf_array_load(context, path), files[i].status, files[i].words);
        ASSERT_CONTAINS(wf_last_error(), "made.npy: ");
    }
    ASSERT_REFUSED(!wf_array_load(context, WEFT_SOURCE_DIR "/LICENSE"), WF_ERROR_PARSE, "NUMPY");
    ASSERT_REFUSED(!wf_array_load(context, scratch_path("absent")), WF_ERROR_IO, "No such file");
    ASSERT_REFUSED(!wf_array_load(context, SEEDS), WF_ERROR_IO, "directory");
    wf_context_release(context);
}

Test(npy, a_failed_save_leaves_the_old_file_and_nothing_else) {
    wf_context *context = CONTEXT("threads=1");
    wf_array *small = ramp(context, 4, 1), *large = ramp(context, 4096, 0);
    ASSERT_OK(wf_array_save(small, scratch_path("kept.npy")));
    signal(SIGXFSZ, SIG_IGN);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, RLIM_INFINITY}), 0);
    ASSERT_REFUSED(wf_array_save(large, scratch_path("kept.npy")), WF_ERROR_IO, "kept.npy");
    wf_array *loaded = must_exist(wf_array_load(context, scratch_path("kept.npy")));
    assert_ramp(loaded, 1, 1);
    cr_assert_eq(count_files(scratch_path(".")), 1);
    wf_array_release(loaded);
    wf_array_release(large);
    wf_array_release(small);
    wf_context_release(context);
}

Test(npy, takes_a_narrow_type_from_the_caller) {
    wf_context *context = CONTEXT("threads=1");
    const char *path = file_of(1, HEADER("<V1", "(2,)"), "\x0f\x07", 2);
    ASSERT_REFUSED(!wf_array_load(context, path), WF_ERROR_UNSUPPORTED, "wf_array_load_as");
    ASSERT_REFUSED(!wf_array_load_as(context, path, WF_U8), WF_ERROR_TYPE, "a narrow type");
    wf_array *array = must_exist(wf_array_load_as(context, path, WF_I4));
    cr_assert_eq(wf_element_get(wf_array_dtype(array), wf_array_data(array)), -1);
    ASSERT_OK(wf_array_save(array, path));
    char saved[256] = {0};
    read_bytes(path, saved, sizeof saved - 1);
    cr_assert(strstr(saved + 10, "'|V1'"));
    ASSERT_REFUSED(!wf_array_to_dlpack(array), WF_ERROR_UNSUPPORTED, "packs");
    wf_array_release(array);
    array = must_exist(wf_array_load(context, file_of(1, HEADER("<f1", "()"), "\x3c", 1)));
    cr_assert_eq(wf_array_dtype(array), WF_F8E5M2);
    cr_assert_eq(wf_element_get(WF_F8E5M2, wf_array_data(array)), 1);
    wf_array_release(array);
    wf_context_release(context);
}
