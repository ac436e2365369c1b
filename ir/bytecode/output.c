/* Writing text within the room that the bytecode's size allows. */
#include "ir/bytecode/decoder.h"

void spend_room(decoder *state, size_t bytes) {
    if (bytes > state->room)
        error_raise(WF_ERROR_LIMIT, "the program's attributes repeat past the limit for its size");
    state->room -= bytes;
}

void put_span(decoder *state, text *out, span piece) {
    spend_room(state, (size_t)piece.size);
    text_append(out, piece.at, (size_t)piece.size);
}

void put(decoder *state, text *out, const char *string) {
    put_span(state, out, (span){string, (int)strlen(string)});
}

/* Much of the text is numbers, and printf takes several times as long. */
void put_number(decoder *state, text *out, int64_t number) {
    char digits[20], *end = digits + sizeof digits, *first = end;
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    do *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0) *--first = '-';
    put_span(state, out, (span){first, (int)(end - first)});
}
