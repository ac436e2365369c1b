/* GGUF and safetensors, against files that make.py wrote with those formats' own packages. */
#include "tests/runtime/helpers.h"

#include <math.h>
#include <stdio.h>

#define GGUF WEFT_SOURCE_DIR "/tests/fuzz/seeds/gguf/small.gguf"
#define SAFETENSORS WEFT_SOURCE_DIR "/tests/fuzz/seeds/safetensors/small.safetensors"

typedef struct {
    char at[1024];
    size_t size;
} file_bytes;

static wf_context *context;

static void set_up(void) {
    context = CONTEXT("threads=1");
}

static void tear_down(void) {
    wf_context_release(context);
}

TestSuite(weights, .init = set_up, .fini = tear_down);

static file_bytes bytes_of(const char *path) {
    file_bytes bytes;
    FILE *file = must_exist(fopen(path, "rb"));
    bytes.size = fread(bytes.at, 1, sizeof bytes.at, file);
    fclose(file);
    return bytes;
}

static wf_weights *open_bytes(const file_bytes *bytes) {
    FILE *file = must_exist(fopen(scratch_path("made"), "wb"));
    fwrite(bytes->at, 1, bytes->size, file);
    fclose(file);
    return wf_weights_open(context, scratch_path("made"));
}

static wf_weights *open_safetensors(const char *header, const void *data, size_t size) {
    size_t length = strlen(header);
    file_bytes bytes = {.size = 8 + length + size};
    memcpy(bytes.at, &length, 8);
    memcpy(stpcpy(bytes.at + 8, header), data, size);
    return open_bytes(&bytes);
}

static void assert_array(const wf_weights *weights, const char *name, wf_dtype dtype, int rank,
                         const int64_t *dims, const void *elements) {
    wf_array *array = must_exist(wf_weights_array(weights, name));
    cr_assert_eq(wf_array_dtype(array), dtype);
    cr_assert_eq(wf_array_rank(array), rank);
    for (int i = 0; i < rank; i++) cr_assert_eq(wf_array_dims(array)[i], dims[i]);
    if (elements) cr_assert_arr_eq(wf_array_data(array), elements, wf_array_bytes(array));
    wf_array_release(array);
}

static const float table[] = {0, 1, 2, 3, 4, 5};

Test(weights, gguf_gives_its_arrays_and_metadata) {
    wf_weights *weights = must_exist(wf_weights_open(context, GGUF));
    cr_assert_str_eq(wf_weights_name(weights, 1), "codes");
    cr_assert_str_eq(wf_weights_format(weights, "codes"), "Q4_0");
    cr_assert_str_eq(wf_weights_key(weights, 0), "general.architecture");
    assert_array(weights, "table", WF_F32, WF_DIMS(2, 3), table);
    assert_array(weights, "codes", WF_U8, WF_DIMS(1, 2, 18), NULL);
    cr_assert_eq(wf_weights_number(weights, "small", 0), -3);
    cr_assert_eq(wf_weights_number(weights, "large", 0), 0x1p40);
    cr_assert_eq(wf_weights_number(weights, "flag", 0), 1);
    cr_assert_eq(wf_weights_number(weights, "scores", 1), -2);
    cr_assert_eq(wf_weights_length(weights, "words"), 3);
    cr_assert_str_eq(wf_weights_text(weights, "words", 0, NULL), "é");
    size_t size;
    cr_assert_arr_eq(wf_weights_text(weights, "words", 2, &size), "a\0b", 4);
    cr_assert_eq(size, 3);

    cr_assert(!wf_weights_name(weights, 2) && !wf_weights_key(weights, 7));
    cr_assert(!wf_weights_format(weights, "other") && !wf_weights_length(weights, "other"));
    cr_assert_eq(wf_last_status(), WF_OK);
    ASSERT_REFUSED(!wf_weights_array(weights, "other"), WF_ERROR_ARGUMENT, "no array \"other\"");
    ASSERT_REFUSED(!wf_weights_text(weights, "flag", 0, NULL), WF_ERROR_TYPE, "holds numbers");
    ASSERT_REFUSED(isnan(wf_weights_number(weights, "scores", 2)), WF_ERROR_ARGUMENT, "no item 2");
    ASSERT_REFUSED(isnan(wf_weights_number(weights, "other", 0)), WF_ERROR_ARGUMENT, "no key");
    ASSERT_REFUSED(!wf_weights_array(weights, NULL), WF_ERROR_ARGUMENT, "the name is NULL");
    wf_weights_release(weights);
}

Test(weights, safetensors_gives_its_arrays_and_metadata) {
    wf_weights *weights = must_exist(wf_weights_open(context, SAFETENSORS));
    assert_array(weights, "table", WF_F32, WF_DIMS(2, 3), table);
    assert_array(weights, "step", WF_I64, 0, NULL, &(int64_t){7});
    assert_array(weights, "none", WF_F16, WF_DIMS(0, 4), NULL);
    assert_array(weights, "mask é", WF_BOOL, WF_DIMS(2), "\1\0");
    cr_assert_str_eq(wf_weights_format(weights, "none"), "F16");
    cr_assert_str_eq(wf_weights_text(weights, "format", 0, NULL), "np");
    wf_weights_release(weights);
}

#define ENTRY(name, dtype, shape, offsets) \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"

Test(weights, a_misaligned_array_is_copied_and_any_true_byte_becomes_one) {
    wf_weights *weights = must_exist(open_safetensors(
        "{" ENTRY("a", "BF16", "[1]", "[0,2]") "," ENTRY("b", "BOOL", "[1]", "[2,3]") "," ENTRY(
            "c", "BF16", "[1]", "[3,5]") "}",
        "ab\7cd", 5));
    assert_array(weights, "a", WF_BF16, WF_DIMS(1), "ab");
    assert_array(weights, "b", WF_BOOL, WF_DIMS(1), "\1");
    assert_array(weights, "c", WF_BF16, WF_DIMS(1), "cd");
    wf_weights_release(weights);
}

Test(weights, an_array_is_mapped_outlives_its_file_and_may_be_donated) {
    wf_weights *weights = must_exist(wf_weights_open(context, GGUF));
    wf_array *donated = wf_weights_array(weights, "table");
    wf_array *kept = wf_weights_array(weights, "table");
    cr_assert_eq(wf_device_memory(wf_device_default(context), WF_MEMORY_IN_USE), 0);
    wf_weights_release(weights);
    const void *mapped = wf_array_data(donated);
    wf_jit *jit = wf_jit_create(context, double_one, 1, 1, NULL);
    ASSERT_OK(wf_jit_donate(jit, "0"));
    wf_array *doubled = call_one(jit, donated, NULL);
    cr_assert_eq(wf_array_data(doubled), mapped);
    cr_assert_eq(((const float *)mapped)[5], 10);
    cr_assert_arr_eq(wf_array_data(kept), table, sizeof table);
    wf_array_release(doubled);
    wf_array_release(donated);
    wf_array_release(kept);
    wf_jit_release(jit);
}

static void assert_every_cut_is_refused(const char *path, size_t padding) {
    file_bytes bytes = bytes_of(path);
    bytes.size -= padding;
    wf_weights *whole = must_exist(open_bytes(&bytes));
    while (bytes.size--) ASSERT_REFUSED(!open_bytes(&bytes), WF_ERROR_PARSE, "truncated");
    ASSERT_REFUSED(!wf_weights_array(whole, "table"), WF_ERROR_PARSE, "since it was opened");
    wf_weights_release(whole);
}

Test(weights, a_file_that_is_cut_anywhere_is_refused_as_truncated) {
    assert_every_cut_is_refused(GGUF, 64 - 2 * 18);
    assert_every_cut_is_refused(SAFETENSORS, 0);
}

Test(weights, damage_to_gguf_is_named) {
    /* One byte changes, this far from the start of some text. */
    const struct {
        const char *text;
        int distance, byte;
        wf_status status;
        const char *words;
    } cases[] = {
        {"GGUF", 0, 'x', WF_ERROR_PARSE, "neither GGUF nor safetensors"},
        {"GGUF", 4, 9, WF_ERROR_UNSUPPORTED, "version is 9"},
        {"GGUF", 15, 0x80, WF_ERROR_PARSE, "the count of arrays is"},
        {"alignment", 13, 0, WF_ERROR_PARSE, "general.alignment is not"},
        {"small", 1, 0, WF_ERROR_PARSE, "holds a zero byte"},
        {"small", 5, 13, WF_ERROR_PARSE, "\"small\": no value has the type 13"},
        {"flag", 8, 2, WF_ERROR_PARSE, "neither 0 nor 1"},
        {"words", 9, 9, WF_ERROR_UNSUPPORTED, "lists of lists"},
        {"words", 19, 1, WF_ERROR_PARSE, "\"words\": truncated or damaged"},
        {"codes", 5, 99, WF_ERROR_PARSE, "99 axes"},
        {"codes", 9, 65, WF_ERROR_PARSE, "not whole Q4_0 blocks"},
        {"codes", 24, 0x7f, WF_ERROR_PARSE, "past the limit"},
        {"codes", 25, 4, WF_ERROR_UNSUPPORTED, "number 4"},
        {"codes", 29, 32, WF_ERROR_PARSE, "not a multiple of 64"},
        {"codes", 29, 0, WF_ERROR_PARSE, "overlap"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        file_bytes bytes = bytes_of(GGUF);
        char *text = must_exist(memmem(bytes.at, bytes.size, cases[i].text, strlen(cases[i].text)));
        text[cases[i].distance] = (char)cases[i].byte;
        ASSERT_REFUSED(!open_bytes(&bytes), cases[i].status, cases[i].words);
    }
    file_bytes bytes = bytes_of(GGUF);
    memmove(memmem(bytes.at, bytes.size, "codes", 5), memmem(bytes.at, bytes.size, "table", 5), 5);
    ASSERT_REFUSED(!open_bytes(&bytes), WF_ERROR_PARSE, "\"table\" appears twice");
}

Test(weights, damage_to_safetensors_is_named) {
    const char *const cases[][2] = {
        {"{\"a\":", "not JSON at byte 13"},
        {"{} x", "not JSON"},
        {"{\"\xff\":1}", "not JSON"},
        {"{\"a\":1}", "\"a\" has no dtype"},
        {"{\"__metadata__\":{\"a\":1}}", "is not text"},
        {"{" ENTRY("a", "U8", "4", "[0,4]") "}", "shape is not a list"},
        {"{" ENTRY("a", "U8", "[-4]", "[0,4]") "}", "item 0 of shape"},
        {"{" ENTRY("a", "U8", "[4]", "[0,4.0]") "}", "item 1 of data_offsets"},
        {"{" ENTRY("a", "U8", "[99999999999999999999]", "[0,4]") "}", "past the limit"},
        {"{" ENTRY("a", "F32", "[4]", "[0,4]") "}", "the 16 bytes of f32[4]"},
        {"{" ENTRY("a", "U8", "[3]", "[0,3]") "}", "the last 1 bytes"},
        {"{" ENTRY("a", "U8", "[2]", "[0,2]") "," ENTRY("a", "U8", "[2]", "[2,4]") "}",
         "2 bytes before \"a\""},
        {"{" ENTRY("a", "U8", "[4]", "[0,4]") "," ENTRY("b", "U8", "[2]", "[2,4]") "}", "overlap"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        ASSERT_REFUSED(!open_safetensors(cases[i][0], "1234", 4), WF_ERROR_PARSE, cases[i][1]);
    ASSERT_REFUSED(!open_safetensors("{" ENTRY("a", "F4", "[8]", "[0,4]") "}", "1234", 4),
                   WF_ERROR_UNSUPPORTED, "the dtype F4");
    ASSERT_REFUSED(!wf_weights_open(context, WEFT_SOURCE_DIR), WF_ERROR_IO, "not a regular file");
    ASSERT_REFUSED(!wf_weights_open(context, scratch_path("absent")), WF_ERROR_IO, "absent");
}
