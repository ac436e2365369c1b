/* Tells a program's form from its first bytes, and reads it. */
#include "ir/bytecode/bytecode.h"
#include "ir/bytecode/decoder.h"
#include "ir/text/text.h"
#include "support/stack.h"

/* The text may be so much larger than the bytecode. JAX's programs grow about 10 times; the fixed
 * part is for small ones whose every collective names the same long list of devices. */
enum { TEXT_BYTES_PER_BYTE = 256, TEXT_BYTES_FOR_ANY = 16 << 20 };

typedef struct {
    decoder state;
    byte_range bytes;
    export_signature signature;
    arena *memory;
    ir_source source;
    ir_module *module;
} bytecode_read;

static void spell_program(void *data) {
    bytecode_read *read = data;
    decoder *state = &read->state;
    byte_range bytes = read->bytes;
    if (!is_bytecode(bytes.at, bytes_left(&bytes))) {
        bytes = open_export(state->file.memory, bytes, &read->signature);
        state->signature = &read->signature;
    }
    open_container(&state->file, bytes);
    spell_module(state);
    text_append(&state->out, state->aliases.data, state->aliases.size);
}

static void read_program(void *data) {
    bytecode_read *read = data;
    const decoder *state = &read->state;
    wf_status status = stack_try(STACK_FOR_PASSES, spell_program, read);
    if (status) ir_raise((ir_location){read->source.file, 0, 0}, status, "%s", wf_last_error());
    ir_stored_bytes binary = {(const char *)read->bytes.at, bytes_left(&read->bytes),
                              state->line_offsets.at, state->line_offsets.count};
    ir_source spelled = read->source;
    spelled.text = state->out.data;
    spelled.size = state->out.size;
    spelled.binary = &binary;
    read->module = ir_read_source(read->memory, &spelled);
}

static size_t room_for_text(size_t size) {
    size_t most = IR_MAX_TEXT_BYTES - 1; /* so that any piece's size fits an int */
    if (size > (most - TEXT_BYTES_FOR_ANY) / TEXT_BYTES_PER_BYTE) return most;
    return TEXT_BYTES_FOR_ANY + TEXT_BYTES_PER_BYTE * size;
}

ir_module *ir_read_any(arena *memory, const ir_source *source) {
    size_t size = source->size;
    if (!is_bytecode(source->text, size) && !is_export(source->text, size))
        return ir_read_source(memory, source);
    arena *scratch = arena_child(memory);
    const unsigned char *start = (const unsigned char *)source->text;
    bytecode_read read = {.state = {.file.memory = scratch,
                                    .out.memory = scratch,
                                    .aliases.memory = scratch,
                                    .room = room_for_text(size)},
                          .bytes = {start, start + size, start},
                          .memory = memory,
                          .source = *source};
    wf_status status = error_try(read_program, &read);
    if (status && read.state.file.is_newer)
        error_set(status, "%s\nthis is StableHLO %.20s, and Weft knows it up to %d.%d.%d",
                  wf_last_error(), read.state.file.version, STABLEHLO_MAJOR, STABLEHLO_MINOR,
                  STABLEHLO_PATCH);
    arena_release(scratch);
    if (status) error_raise_last();
    return read.module;
}
