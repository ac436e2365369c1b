/* Looks up the case of a run's sizes, and copies arrays to and from their padded places. */
#include "rt/staging.h"

#include "program/sizing.h"
#include "support/corner.h"
#include "support/integer.h"

#include <inttypes.h>
#include <string.h>

static const int64_t *first_padded(const int64_t *sizing) {
    return sizing + SIZING_BOUNDS + sizing[SIZING_SIZES];
}

static const int64_t *next_padded(const int64_t *padded) {
    return padded + PADDED_DIMS + 2 * padded[PADDED_RANK];
}

static wf_status bind_extras(const program *compiled, void *const *sizes, void **extras) {
    const int64_t *sizing = compiled->sizing.at, *cases = first_padded(sizing);
    for (int64_t i = 0; i < sizing[SIZING_PADDED_ARRAYS]; i++) cases = next_padded(cases);
    int64_t index = 0;
    for (int i = 0; i < sizing[SIZING_SIZES]; i++) {
        int64_t size = *(const int64_t *)sizes[i], bound = sizing[SIZING_BOUNDS + i];
        if (size < 1 || size > bound)
            return error_set(WF_ERROR_ARGUMENT,
                             "size%d is %" PRId64 ", and must be from 1 to %" PRId64, i, size,
                             bound);
        index = index * bound + size - 1;
    }
    for (int64_t i = 0; i < sizing[SIZING_EXTRAS]; i++) {
        int64_t offset = cases[index * sizing[SIZING_EXTRAS] + i];
        if (offset == REFUSED_CASE)
            return error_set(WF_ERROR_TYPE, "the program's constraints or shapes rule out these "
                                            "sizes; a call of its jit says why");
        extras[i] = compiled->size_values.at + offset;
    }
    return WF_OK;
}

/* Gives the array's true dimensions, and whether they are less than its padded ones. */
static bool find_corner(const staging *staged, const int64_t *padded, int64_t *dims) {
    void *const *extras = staged->arguments + staged->compiled->sizing.at[SIZING_ARGUMENTS];
    const int64_t *bounds = padded + PADDED_DIMS, *holders = bounds + padded[PADDED_RANK];
    bool is_less = false;
    for (int d = 0; d < padded[PADDED_RANK]; d++) {
        dims[d] = holders[d] < 0 ? bounds[d] : *(const int32_t *)extras[holders[d]];
        is_less |= dims[d] < bounds[d];
    }
    return is_less;
}

static void pad_array(const staging *staged, const int64_t *padded, char *room, int64_t bytes) {
    int64_t dims[WF_MAX_RANK], element_bytes = padded[PADDED_ELEMENT_BYTES];
    if (!find_corner(staged, padded, dims)) return;
    void **port = &staged->arguments[padded[PADDED_PORT]];
    if (port < staged->results) {
        /* Some bytes are no value of a bool, or of a narrow type. */
        if (element_bytes == 1) memset(room, 0, (size_t)bytes);
        copy_corner(element_bytes, (int)padded[PADDED_RANK], room, padded + PADDED_DIMS, *port,
                    dims);
    }
    *port = room;
}

wf_status stage_arguments(const program *compiled, void *const *arguments, void *const *results,
                          void *memory, staging *staged) {
    const int64_t *sizing = compiled->sizing.at, *padded = first_padded(sizing);
    int64_t own = sizing[SIZING_ARGUMENTS], all = own + sizing[SIZING_EXTRAS];
    *staged = (staging){compiled, (void **)memory, (void **)memory + all};
    for (int64_t i = 0; i < own; i++) staged->arguments[i] = arguments[i];
    for (int64_t i = 0; i < sizing[SIZING_RESULTS]; i++) staged->results[i] = results[i];
    if (bind_extras(compiled, arguments + own, staged->arguments + own)) return wf_last_status();
    int64_t used = (all + sizing[SIZING_RESULTS]) * (int64_t)sizeof(void *);
    for (int64_t i = 0; i < sizing[SIZING_PADDED_ARRAYS]; i++, padded = next_padded(padded)) {
        int64_t bytes = padded[PADDED_ELEMENT_BYTES];
        for (int d = 0; d < padded[PADDED_RANK]; d++) bytes *= padded[PADDED_DIMS + d];
        used = round_up(used, PROGRAM_ALIGNMENT);
        pad_array(staged, padded, (char *)memory + used, bytes);
        used += bytes;
    }
    return WF_OK;
}

void unstage_results(const staging *staged, void *const *results) {
    const int64_t *sizing = staged->compiled->sizing.at, *padded = first_padded(sizing);
    for (int64_t i = 0; i < sizing[SIZING_PADDED_ARRAYS]; i++, padded = next_padded(padded)) {
        int64_t dims[WF_MAX_RANK];
        int64_t result = padded[PADDED_PORT] - (staged->results - staged->arguments);
        if (result >= 0 && find_corner(staged, padded, dims))
            copy_corner(padded[PADDED_ELEMENT_BYTES], (int)padded[PADDED_RANK], results[result],
                        dims, staged->results[result], padded + PADDED_DIMS);
    }
}
