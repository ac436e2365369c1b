/* The stored form: what is written reads back, whatever has become of the structs since. */
#include "program/image.h"

#include "program/table.h"

#include <criterion/criterion.h>
#include <string.h>

static arena *memory;

static void set_up(void) {
    memory = arena_create();
}

static void tear_down(void) {
    arena_release(memory);
}

TestSuite(image, .init = set_up, .fini = tear_down);

/* In another order than its record, and with other sizes. */
typedef struct {
    int64_t second;
    int32_t added, first;
} moved;

#define MOVED_FIELDS(F, type) F(type, 0, 8, first) F(type, 8, 2, second) F(type, 10, 1, added)
RECORD_FORMAT(moved_record, moved, 11, MOVED_FIELDS);

Test(image, a_record_keeps_its_bytes_when_its_struct_differs) {
    const moved items[] = {{.first = -2, .second = 0x1234, .added = 5}, {.second = -3}};
    text out = {.memory = memory};
    table_encode(&out, &moved_record, items, 2);
    cr_assert_eq(out.size, 22);
    cr_assert_arr_eq(out.data, "\xfe\xff\xff\xff\xff\xff\xff\xff\x34\x12\x05", 11);

    moved read[2];
    table_decode(&moved_record, (stored_table){out.data, 2, 11}, read);
    cr_assert_arr_eq(read, items, sizeof items);
    table_decode(&moved_record, (stored_table){out.data, 1, 10}, read);
    cr_assert(read->first == -2 && read->second == 0x1234 && read->added == 0);
}

static _Alignas(PROGRAM_ALIGNMENT) char image[2048];

static program write_sample(void) {
    program sample = {.isa = {ARCHITECTURE_X86_64, 5}, .workspace_bytes = 192};
    sample.constants = (program_bytes){(char[]){"constants"}, 9};
    PUSH(memory, sample.steps, (program_step){STEP_REPEAT, 2, .trips = 1L << 40, .bytes = 7});
    PUSH(memory, sample.steps, (program_step){STEP_CALL, 2, .buffers = {0, 3}, .bytes = 8});
    PUSH(memory, sample.result_aliases, -1);
    text out = {.memory = memory};
    image_append(&out, &sample);
    cr_assert_leq(out.size, sizeof image);
    memcpy(image, out.data, out.size);
    return sample;
}

static bool is_in_image(const void *address) {
    return (uintptr_t)address - (uintptr_t)image < sizeof image;
}

Test(image, of_this_build_is_used_where_it_lies) {
    program sample = write_sample(), read;
    image_summary summary;
    cr_assert_eq(image_summarize(image, &summary), WF_OK);
    cr_assert(summary.facts.isa.features == 5 && summary.facts.sizes.most_call_buffers == 3);
    cr_assert_eq(summary.decoded_bytes, 0);
    image_decode(image, &summary, NULL, &read);
    cr_assert(read.workspace_bytes == 192 && read.result_aliases.at[0] == -1);
    cr_assert_arr_eq(read.steps.at, sample.steps.at, 2 * sizeof(program_step));
    cr_assert(is_in_image(read.constants.at) &&
              !((uintptr_t)read.constants.at % PROGRAM_ALIGNMENT));
    cr_assert_arr_eq(read.constants.at, "constants", 9);
}

/* As a release would have written it whose steps ended before their last field. */
Test(image, from_before_a_field_was_added_reads_it_as_zero) {
    enum { STEPS_ENTRY = 1 + 2 * 3 }; /* in words: the header, and the entries of two tables */
    enum { ALL_RECORD_BYTES = 3 };    /* in 16-bit words */
    write_sample();
    int64_t entry[3]; /* offset, count, record size */
    memcpy(entry, image + STEPS_ENTRY * sizeof(int64_t), sizeof entry);
    size_t shorter = offsetof(program_step, bytes);
    memmove(image + entry[0] + shorter, image + entry[0] + entry[2], shorter);
    ((uint16_t *)image)[ALL_RECORD_BYTES] -= (uint16_t)(entry[2] - (int64_t)shorter);
    entry[2] = (int64_t)shorter;
    memcpy(image + STEPS_ENTRY * sizeof(int64_t), entry, sizeof entry);

    image_summary summary;
    cr_assert_eq(image_summarize(image, &summary), WF_OK);
    cr_assert_geq(summary.decoded_bytes, (int64_t)(2 * sizeof(program_step)));
    program read;
    image_decode(image, &summary, arena_allocate(memory, (size_t)summary.decoded_bytes, 1), &read);
    cr_assert(read.steps.at[0].trips == 1L << 40 && read.steps.at[0].bytes == 0);
    cr_assert(read.steps.at[1].kind == STEP_CALL && read.steps.at[1].buffers.count == 3);
    cr_assert(is_in_image(read.constants.at));
}
