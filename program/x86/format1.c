/* Format 1 was that release's structs as they lay in memory. The copies of them here are frozen.
 * But for the steps, its arrays have the records that format 2 began with. */
#include "program/format1.h"

#include "program/records.h"
#include "program/x86/features.h"

#include <string.h>

typedef struct {
    int64_t offset; /* from the image's start */
    int32_t count, unused;
} old_list;

typedef struct {
    int64_t offset, count;
} old_bytes;

typedef struct {
    uint32_t format, header_bytes;
    int32_t target_kind, level;
    char tuning[64];
    int64_t workspace_bytes, scratch_bytes;
    old_list buffers, steps, kernels, functions, objects;
    old_list numbers; /* they end with the bytes of each result */
    old_list result_aliases;
    old_bytes strings, constants, code;
} old_header;

typedef struct {
    int32_t first, count;
} old_span;

typedef struct {
    int32_t function;
    old_span buffers;
    int32_t rows_per_row, blocks, threads;
} old_kernel;

/* Kinds have the numbers that they have now, and a print has that of a call. */
typedef struct {
    int32_t kind, end;
    old_span buffers, printed_types, kernels;
    int64_t rows, block_rows;
    int64_t count; /* a copy's bytes, or a repeat's trips */
    int64_t least_rows;
    int16_t parallel, streams;
    int32_t text; /* a print's format, or a launch's name */
    int32_t source, dtype;
    int64_t flops, bytes;
} old_step;

_Static_assert(sizeof(old_header) == 256 && sizeof(old_step) == 96, "format 1 is frozen");

enum { OLD_BUFFER_BYTES = 32 };

static stored_table table_of(const old_header *header, old_list list, int64_t record_size) {
    return (stored_table){address_plus(header, list.offset), list.count, record_size};
}

static program_bytes bytes_of(const old_header *header, old_bytes bytes) {
    return (program_bytes){address_plus(header, bytes.offset), bytes.count};
}

static program_sizes measure(const old_header *header) {
    program_sizes sizes = {.workspace_bytes = header->workspace_bytes,
                           .scratch_bytes = header->scratch_bytes,
                           .buffer_count = header->buffers.count,
                           .most_blocks = 1};
    const old_kernel *kernels = address_plus(header, header->kernels.offset);
    EACH (i, header->kernels)
        sizes.most_kernel_buffers = max_i64(sizes.most_kernel_buffers, kernels[i].buffers.count);
    const old_step *steps = address_plus(header, header->steps.offset);
    EACH (i, header->steps) {
        const old_step *step = &steps[i];
        if (step->kind == STEP_CALL) {
            sizes.call_count++;
            sizes.most_call_buffers = max_i64(sizes.most_call_buffers, step->buffers.count);
        }
        if (step->parallel)
            sizes.most_blocks =
                max_i64(sizes.most_blocks,
                        launch_most_blocks(step->rows, step->block_rows, step->least_rows));
    }
    return sizes;
}

wf_status format1_summarize(const void *image, image_summary *summary) {
    const old_header *header = image;
    program_sizes sizes = measure(header);
    int64_t step_and_call_bytes = header->steps.count * (int64_t)sizeof(program_step) +
                                  sizes.call_count * (int64_t)sizeof(program_call);
    int64_t decoded_bytes =
        table_decoded_bytes(&buffer_record, table_of(header, header->buffers, OLD_BUFFER_BYTES)) +
        table_decoded_bytes(&kernel_record, table_of(header, header->kernels, sizeof(old_kernel))) +
        round_up(step_and_call_bytes, PROGRAM_ALIGNMENT);
    summary->facts = (image_facts){x86_isa_of_level(header->level), sizes};
    summary->decoded_bytes = decoded_bytes;
    return WF_OK;
}

static program_span span_of(old_span span) {
    return (program_span){span.first, span.count};
}

/* What only the profile reads is left out, as an exported program has none. */
static void decode_step(const old_step *old, program_step *step, program *compiled) {
    static const program_step blank;
    *step = blank;
    step->kind = old->kind;
    step->end = old->end;
    step->buffers = span_of(old->buffers);
    step->kernels = span_of(old->kernels);
    step->rows = old->rows;
    step->block_rows = old->block_rows;
    step->least_rows = old->least_rows;
    step->parallel = old->parallel;
    step->streams = old->streams;
    if (old->kind == STEP_COPY) step->copied_bytes = old->count;
    if (old->kind == STEP_REPEAT) step->trips = old->count;
    if (old->kind != STEP_CALL) return;
    step->source = old->source;
    step->call = compiled->calls.count++;
    int32_t length = (int32_t)strlen(compiled->strings.at + old->text);
    compiled->calls.at[step->call] = (program_call){.operand_count = old->buffers.count,
                                                    .types = span_of(old->printed_types),
                                                    .attribute = {old->text, length}};
}

void format1_decode_arrays(const void *image, void *memory, program *compiled) {
    const old_header *header = image;
    int result_count = header->result_aliases.count;
    int64_t *numbers = address_plus(header, header->numbers.offset);
    compiled->numbers.at = numbers;
    compiled->numbers.count = header->numbers.count;
    compiled->result_aliases.at = address_plus(header, header->result_aliases.offset);
    compiled->result_bytes.at = numbers + header->numbers.count - result_count;
    compiled->result_aliases.count = compiled->result_bytes.count = result_count;
    compiled->strings = bytes_of(header, header->strings);
    compiled->constants = bytes_of(header, header->constants);
    compiled->functions.count = compiled->objects.count = compiled->calls.count = 0;
    compiled->code.count = 0;
    char *next = memory;
    TABLE_READ(compiled->buffers, buffer_record,
               table_of(header, header->buffers, OLD_BUFFER_BYTES), &next);
    TABLE_READ(compiled->kernels, kernel_record,
               table_of(header, header->kernels, sizeof(old_kernel)), &next);

    const old_step *steps = address_plus(header, header->steps.offset);
    compiled->steps.at = (program_step *)next;
    compiled->steps.count = header->steps.count;
    compiled->calls.at = (program_call *)(compiled->steps.at + header->steps.count);
    EACH (i, header->steps) decode_step(&steps[i], &compiled->steps.at[i], compiled);
}
