/* The little of protocol buffers' wire format that compile options and shardings need. */
#ifndef WEFT_PJRT_PROTOBUF_H
#define WEFT_PJRT_PROTOBUF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const char *at;
    size_t size;
} byte_span;

/* A field of a message. What it is not, or all of it if it is absent, is zero. */
typedef struct {
    uint64_t number;
    byte_span bytes;
} proto_value;

/* These two take from the front of `rest`, and give false at its end or where it is malformed. */
bool proto_take_varint(byte_span *rest, uint64_t *value);
bool proto_take_field(byte_span *rest, uint64_t field, proto_value *value);

proto_value proto_find(byte_span message, uint64_t field);

/* A message that grows. Its bytes are to be freed. */
typedef struct {
    char *at;
    size_t size, capacity;
    bool has_failed; /* for want of memory */
} proto_writer;

void proto_put_number(proto_writer *out, uint64_t field, uint64_t number);
void proto_put_bytes(proto_writer *out, uint64_t field, byte_span bytes);

#endif
