/* A change of a few bytes seldom leaves a program well typed, and so seldom reaches the code
 * generator. Half of the mutations instead swap a size, a type or an op wherever it stands. */
#include "support/integer.h"

#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

enum { KIN = 12 };

static const char *const families[][KIN] = {
    {"0x", "1x", "2x", "3x", "4x", "5x", "6x", "7x", "8x", "33x", "1025x", "4294967297x"},
    {"i1>", "i8>", "i16>", "i32>", "i64>", "ui8>", "ui32>", "ui64>", "f16>", "bf16>", "f32>",
     "f64>"},
    {"i1>", "i8>", "i32>", "i4>", "ui2>", "f4E2M1FN>", "f6E3M2FN>", "f8E4M3FN>", "f8E5M2FNUZ>",
     "f8E8M0FNU>", "bf16>", "f32>"},
    {".add ", ".subtract ", ".multiply ", ".divide ", ".remainder ", ".power ", ".maximum ",
     ".minimum ", ".xor ", ".atan2 ", ".shift_left ", ".or "},
    {"[0]", "[1]", "[2]", "[]", "[0, 1]", "[1, 0]", "[0, 0]", "[1, 1]", "[-1, 2]", "[2, 1]", "[3]",
     "[9223372036854775807, 1]"},
    {"%0", "%1", "%2", "%3", "%4", "%5", "%6", "%7", "%arg0", "%arg1", "%arg2", "%arg3"},
};

/* Leaves the data as it is if the result would not fit. */
static size_t replace(uint8_t *data, size_t size, size_t most, const char *from, const char *to,
                      unsigned places) {
    uint8_t *result = malloc(most);
    size_t length = 0, at = 0, from_size = strlen(from), to_size = strlen(to);
    for (int match = 0; at < size && length + to_size < most;) {
        if (from_size <= size - at && !memcmp(data + at, from, from_size) &&
            places >> match++ % 32 & 1) {
            for (size_t i = 0; i < to_size; i++) result[length++] = (uint8_t)to[i];
            at += from_size;
        } else {
            result[length++] = data[at++];
        }
    }
    if (at == size) memcpy(data, result, length);
    free(result);
    return at == size ? length : size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    for (int tries = rand_r(&seed) % 2 ? 20 : 0; tries > 0; tries--) {
        const char *const *family = families[rand_r(&seed) % COUNT_OF(families)];
        const char *from = family[rand_r(&seed) % KIN], *to = family[rand_r(&seed) % KIN];
        unsigned places = rand_r(&seed) % 4 && *from != '%' ? ~0U : 1U << rand_r(&seed) % 8;
        if (memmem(data, size, from, strlen(from)))
            return replace(data, size, most, from, to, places);
    }
    return LLVMFuzzerMutate(data, size, most);
}
