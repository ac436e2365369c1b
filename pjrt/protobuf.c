#include "pjrt/protobuf.h"

#include <stdlib.h>
#include <string.h>

/* The low bits of a field's key. */
enum { WIRE_BITS = 3, WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

bool proto_take_varint(byte_span *rest, uint64_t *value) {
    *value = 0;
    for (int shift = 0; rest->size && shift < 64; shift += 7) {
        unsigned char byte = (unsigned char)*rest->at++;
        rest->size--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

static bool take_bytes(byte_span *rest, uint64_t size, byte_span *bytes) {
    if (size > rest->size) return false;
    *bytes = (byte_span){rest->at, size};
    *rest = (byte_span){rest->at + size, rest->size - size};
    return true;
}

static bool take_value(byte_span *rest, uint64_t wire, proto_value *value) {
    uint64_t size;
    *value = (proto_value){0};
    switch (wire) {
    case WIRE_VARINT: return proto_take_varint(rest, &value->number);
    case WIRE_FIXED64: return take_bytes(rest, sizeof(uint64_t), &value->bytes);
    case WIRE_FIXED32: return take_bytes(rest, sizeof(uint32_t), &value->bytes);
    case WIRE_BYTES: return proto_take_varint(rest, &size) && take_bytes(rest, size, &value->bytes);
    default: return false;
    }
}

bool proto_take_field(byte_span *rest, uint64_t field, proto_value *value) {
    uint64_t key;
    while (proto_take_varint(rest, &key) && take_value(rest, key % (1 << WIRE_BITS), value))
        if (key >> WIRE_BITS == field) return true;
    return false;
}

proto_value proto_find(byte_span message, uint64_t field) {
    proto_value value;
    return proto_take_field(&message, field, &value) ? value : (proto_value){0};
}

static void append(proto_writer *out, const void *bytes, size_t size) {
    if (out->has_failed || !size) return;
    if (size > out->capacity - out->size) {
        size_t capacity = 2 * out->size + size;
        char *grown = realloc(out->at, capacity);
        out->has_failed = !grown;
        if (!grown) return;
        out->at = grown;
        out->capacity = capacity;
    }
    memcpy(out->at + out->size, bytes, size);
    out->size += size;
}

static void put_varint(proto_writer *out, uint64_t value) {
    do {
        unsigned char byte = value & 0x7f;
        value >>= 7;
        if (value) byte |= 0x80;
        append(out, &byte, 1);
    } while (value);
}

void proto_put_number(proto_writer *out, uint64_t field, uint64_t number) {
    put_varint(out, field << WIRE_BITS | WIRE_VARINT);
    put_varint(out, number);
}

void proto_put_bytes(proto_writer *out, uint64_t field, byte_span bytes) {
    put_varint(out, field << WIRE_BITS | WIRE_BYTES);
    put_varint(out, bytes.size);
    append(out, bytes.at, bytes.size);
}
