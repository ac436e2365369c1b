/* How the command prints arrays, reports and JSON strings. */
#include "cli.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum { ELEMENTS_SHOWN = 8, LAST_CHARACTER = 0x10FFFF };

bool print_report(char *report) {
    if (!report) return fail_in_library();
    fputs(report, stdout);
    if (*report && report[strlen(report) - 1] != '\n') putchar('\n');
    wf_string_release(report);
    return true;
}

void print_json_string(const char *string) {
    setlocale(LC_CTYPE, "C.UTF-8");
    putchar('"');
    for (int length; *string; string += length) {
        wchar_t character;
        length = (int)mbrtowc(&character, string, strlen(string), &(mbstate_t){0});
        if (length < 0 || character > LAST_CHARACTER) {
            length = 1;
            fputs("\uFFFD", stdout);
        } else if (character < ' ' || character == '"' || character == '\\') {
            printf("\\u%04x", (unsigned)character);
        } else {
            fwrite(string, 1, (size_t)length, stdout);
        }
    }
    putchar('"');
}

type_name name_type(const wf_array *array) {
    type_name name;
    char *next = name.text, *end = next + sizeof name.text;
    next += snprintf(next, sizeof name.text, "%s[", wf_dtype_name(wf_array_dtype(array)));
    for (int i = 0; i < wf_array_rank(array); i++)
        next += snprintf(next, (size_t)(end - next), i ? ",%" PRId64 : "%" PRId64,
                         wf_array_dims(array)[i]);
    snprintf(next, (size_t)(end - next), "]");
    return name;
}

/* A long double holds every element exactly. Complex arrays count as twice as many reals. */
static long double element_at(wf_dtype dtype, const void *data, size_t i) {
    switch (dtype) {
    case WF_I64: return (long double)((const int64_t *)data)[i];
    case WF_U64: return (long double)((const uint64_t *)data)[i];
    case WF_C64: return ((const float *)data)[i];
    case WF_C128: return ((const double *)data)[i];
    default: return wf_element_get(dtype, (const char *)data + i * wf_dtype_size(dtype));
    }
}

static void print_range(wf_dtype dtype, const void *data, size_t count, int digits) {
    long double least = INFINITY, most = -INFINITY, sum = 0;
    size_t nans = 0;
    for (size_t i = 0; i < count; i++) {
        long double element = element_at(dtype, data, i);
        if (element < least) least = element;
        if (element > most) most = element;
        sum += isnan(element) ? 0 : element;
        nans += isnan(element) != 0;
    }
    if (nans < count)
        printf("  min %.*Lg, max %.*Lg, mean %Lg", digits, least, digits, most,
               sum / (long double)(count - nans));
    if (nans) printf("  %zu NaN", nans);
}

bool print_summary(const wf_array *array, int index) {
    wf_dtype dtype = wf_array_dtype(array);
    size_t bytes = wf_array_bytes(array), count = bytes / wf_dtype_size(dtype);
    void *data = malloc(bytes + 1);
    if (!data) return fail("out of memory");
    if (wf_array_to_host(array, data, bytes)) {
        free(data);
        return fail_in_library();
    }
    bool is_complex = dtype == WF_C64 || dtype == WF_C128;
    int digits = dtype <= WF_U64 ? 20 : 7;
    printf("out%d: %s [", index, name_type(array).text);
    for (size_t i = 0; i < count && i < ELEMENTS_SHOWN; i++) {
        printf("%s%.*Lg", i ? ", " : "", digits, element_at(dtype, data, i << is_complex));
        if (is_complex) printf("%+.*Lgi", digits, element_at(dtype, data, 2 * i + 1));
    }
    printf(count > ELEMENTS_SHOWN ? ", ...]" : "]");
    if (count > ELEMENTS_SHOWN && !is_complex) print_range(dtype, data, count, digits);
    putchar('\n');
    free(data);
    return true;
}
