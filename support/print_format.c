/* Arrays are printed in nested brackets, as NumPy writes them, on one line. */
#include "support/print_format.h"

#include "support/dtype.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An array of over LONG_ARRAY elements shows only the EDGE items at each end of a dimension. */
enum { LONG_ARRAY = 1000, EDGE = 3, MOST_DIGITS = 17 };

/* With the fewest digits that read back as the same number, and a point in any locale. */
static void append_float(text *out, wf_dtype dtype, double number) {
    char digits[48] = "nan", rounded[sizeof(double)];
    if (dtype_is_narrow(dtype)) dtype = WF_F32; /* as which compiled code prints it */
    int whole_digits = fabs(number) >= 1 && fabs(number) < 1e9 ? (int)log10l(fabs(number)) + 1 : 1;
    for (int count = whole_digits; count <= MOST_DIGITS && !isnan(number); count++) {
        snprintf(digits, sizeof digits, "%.*g", count, number);
        dtype_store_float(dtype, rounded, strtod(digits, NULL));
        if (dtype_load_float(dtype, rounded) == number) break;
    }
    char *comma = strchr(digits, ',');
    if (comma) *comma = '.';
    text_format(out, "%s", digits);
}

static void append_element(text *out, wf_buffer x, int64_t position) {
    const char *element = (const char *)x.data + position * dtype_size(x.dtype);
    wf_dtype part = dtype_part(x.dtype);
    if (dtype_is(part, KIND_FLOAT)) {
        append_float(out, part, dtype_load_float(part, element));
        return;
    }
    int64_t bits = dtype_load_bits(part, element);
    if (part == WF_BOOL)
        text_format(out, "%s", bits ? "true" : "false");
    else if (dtype_is(part, KIND_SIGNED))
        text_format(out, "%" PRId64, bits);
    else
        text_format(out, "%" PRIu64, (uint64_t)bits);
}

/* Of a complex array, the real parts. */
static void append_array(text *out, wf_buffer x, int dimension, int64_t position) {
    if (dimension == x.rank) {
        append_element(out, x, position);
        return;
    }
    int64_t count = buffer_elements(x), length = count ? x.dims[dimension] : 0;
    text_format(out, "[");
    for (int64_t i = 0; i < length; i++) {
        if (i == EDGE && length > 2 * EDGE && count > LONG_ARRAY) {
            text_format(out, ", ...");
            i = length - EDGE;
        }
        if (i) text_format(out, ", ");
        append_array(out, x, dimension + 1, position * length + i);
    }
    text_format(out, "]");
}

static void append_operand(text *out, wf_buffer x) {
    if (!dtype_is(x.dtype, KIND_COMPLEX)) {
        append_array(out, x, 0, 0);
        return;
    }
    text_format(out, "complex(");
    append_array(out, x, 0, 0);
    text_format(out, ", ");
    if (buffer_elements(x)) x.data = (char *)x.data + dtype_size(x.dtype) / 2;
    append_array(out, x, 0, 0);
    text_format(out, ")");
}

void print_format(text *out, const char *format, size_t format_size, int count,
                  const wf_buffer *arrays) {
    int next = 0;
    for (size_t i = 0; i < format_size && format[i]; i++) {
        if (next < count && format[i] == '{' && i + 1 < format_size && format[i + 1] == '}') {
            append_operand(out, arrays[next++]);
            i++;
        } else {
            text_append(out, &format[i], 1);
        }
    }
    text_append(out, "\n", 1);
}
