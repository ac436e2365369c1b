/* The records of format 2. Released objects hold these, so a row never changes or goes, whatever
 * becomes of the struct. A new field goes at its record's end, and its zero must mean what programs
 * without it meant. Each row is F(struct, stored offset, stored size, member). */
#ifndef WEFT_PROGRAM_RECORDS_H
#define WEFT_PROGRAM_RECORDS_H

#include "program/image.h"
#include "program/table.h"

/* For arrays of plain integers. */
typedef struct {
    int64_t value;
} wide_item;

typedef struct {
    int32_t value;
} narrow_item;

typedef struct {
    char value;
} byte_item;

/* clang-format off */
#define FACT_FIELDS(F, type)                  \
    F(type, 0, 8, isa.architecture)           \
    F(type, 8, 8, isa.features)               \
    F(type, 16, 8, sizes.workspace_bytes)     \
    F(type, 24, 8, sizes.scratch_bytes)       \
    F(type, 32, 8, sizes.buffer_count)        \
    F(type, 40, 8, sizes.call_count)          \
    F(type, 48, 8, sizes.most_kernel_buffers) \
    F(type, 56, 8, sizes.most_call_buffers)   \
    F(type, 64, 8, sizes.most_blocks) \
    F(type, 72, 8, sizes.staging_bytes)

#define BUFFER_FIELDS(F, type) \
    F(type, 0, 8, kind)        \
    F(type, 8, 8, position)    \
    F(type, 16, 8, bytes)      \
    F(type, 24, 8, row_bytes)

#define STEP_FIELDS(F, type)         \
    F(type, 0, 4, kind)              \
    F(type, 4, 4, end)               \
    F(type, 8, 4, buffers.first)     \
    F(type, 12, 4, buffers.count)    \
    F(type, 16, 4, kernels.first)    \
    F(type, 20, 4, kernels.count)    \
    F(type, 24, 8, rows)             \
    F(type, 32, 8, block_rows)       \
    F(type, 40, 8, least_rows)       \
    F(type, 48, 2, parallel)         \
    F(type, 50, 2, streams)          \
    F(type, 52, 4, call)             \
    F(type, 56, 8, copied_bytes)     \
    F(type, 64, 8, trips)            \
    F(type, 72, 4, collective.first) \
    F(type, 76, 4, collective.count) \
    F(type, 80, 4, name)             \
    F(type, 84, 4, source)           \
    F(type, 88, 8, dtype)            \
    F(type, 96, 8, flops)            \
    F(type, 104, 8, bytes)           \
    F(type, 112, 8, left_running)    \
    F(type, 120, 8, needed.argument) \
    F(type, 128, 8, needed.period)   \
    F(type, 136, 8, needed.rows)     \
    F(type, 144, 8, needed.units)    \
    F(type, 152, 8, needed.granule) \
 F(type, 160, 8, needed.outer_argument) \
 F(type, 168, 8, needed.outer_periods)

#define KERNEL_FIELDS(F, type)   \
    F(type, 0, 4, function)      \
    F(type, 4, 4, buffers.first) \
    F(type, 8, 4, buffers.count) \
    F(type, 12, 4, rows_per_row) \
    F(type, 16, 4, blocks)       \
    F(type, 20, 4, threads)      \
    F(type, 24, 4, shared_bytes)

#define CALL_FIELDS(F, type)        \
    F(type, 0, 4, name)             \
    F(type, 4, 4, operand_count)    \
    F(type, 8, 4, types.first)      \
    F(type, 12, 4, types.count)     \
    F(type, 16, 4, attribute.first) \
    F(type, 20, 4, attribute.count)

#define FUNCTION_FIELDS(F, type) \
    F(type, 0, 4, name)          \
    F(type, 4, 4, object)

#define OBJECT_FIELDS(F, type) \
    F(type, 0, 8, offset)      \
    F(type, 8, 8, size)

#define WIDE_FIELDS(F, type) F(type, 0, 8, value)
#define NARROW_FIELDS(F, type) F(type, 0, 4, value)
#define BYTE_FIELDS(F, type) F(type, 0, 1, value)
/* clang-format on */

RECORD_FORMAT(fact_record, image_facts, 80, FACT_FIELDS);
RECORD_FORMAT(buffer_record, program_buffer, 32, BUFFER_FIELDS);
RECORD_FORMAT(step_record, program_step, 176, STEP_FIELDS);
RECORD_FORMAT(kernel_record, program_kernel, 28, KERNEL_FIELDS);
RECORD_FORMAT(call_record, program_call, 24, CALL_FIELDS);
RECORD_FORMAT(function_record, program_function, 8, FUNCTION_FIELDS);
RECORD_FORMAT(object_record, program_object, 16, OBJECT_FIELDS);
RECORD_FORMAT(wide_record, wide_item, 8, WIDE_FIELDS);
RECORD_FORMAT(narrow_record, narrow_item, 4, NARROW_FIELDS);
RECORD_FORMAT(byte_record, byte_item, 1, BYTE_FIELDS);

#endif
