/* PJRT's element types and shapes, and Weft's. */
#include "pjrt/plugin.h"

#include <pthread.h>
#include <string.h>

static const char *const weft_names[] = {
#define TYPE(name, number, weft_name) [number] = (weft_name),
#include "pjrt/abi/types.def"
#undef TYPE
};

enum { TYPE_LIMIT = sizeof weft_names / sizeof *weft_names };

/* By wf_dtype, of which there are no more than PJRT has. Zero is PJRT's invalid type. */
static pjrt_type pjrt_types[TYPE_LIMIT];
static pthread_once_t matched = PTHREAD_ONCE_INIT;

static void match_names(void) {
    for (int dtype = 0; dtype < TYPE_LIMIT && wf_dtype_name((wf_dtype)dtype); dtype++)
        for (int type = TYPE_PRED; type < TYPE_LIMIT; type++)
            if (!strcmp(weft_names[type], wf_dtype_name((wf_dtype)dtype)))
                pjrt_types[dtype] = (pjrt_type)type;
}

pjrt_type type_to_pjrt(wf_dtype dtype) {
    pthread_once(&matched, match_names);
    return pjrt_types[dtype];
}

pjrt_error *type_from_pjrt(pjrt_type element, const int64_t *dims, size_t rank, array_type *type) {
    *type = (array_type){WF_BOOL, 1, {0}};
    if (element == TYPE_TOKEN) return NULL;
    if (element < TYPE_PRED || (int)element >= TYPE_LIMIT)
        return error_create(CODE_INVALID_ARGUMENT, "Weft knows no element type %d", (int)element);
    if (rank > WF_MAX_RANK)
        return error_create(CODE_UNIMPLEMENTED, "an array has rank %zu, and Weft's limit is %d",
                            rank, WF_MAX_RANK);
    type->rank = (int)rank;
    for (size_t d = 0; d < rank; d++) type->dims[d] = dims[d];
    for (int dtype = 0; dtype < TYPE_LIMIT; dtype++) {
        type->dtype = (wf_dtype)dtype;
        if (type_to_pjrt(type->dtype) == element) return NULL;
    }
    return error_create(CODE_UNIMPLEMENTED, "Weft has no element type %s", weft_names[element]);
}
