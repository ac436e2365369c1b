/* What every other header needs: status codes, element types and shapes. */
#ifndef WEFT_BASE_H
#define WEFT_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define WF_API extern "C" __attribute__((visibility("default")))
#else
#define WF_API __attribute__((visibility("default")))
#endif

#define WF_MAX_RANK 16

typedef enum {
    WF_OK = 0,
    WF_ERROR_ARGUMENT = 1,    /* a NULL handle, a bad setting, a value out of range */
    WF_ERROR_TYPE = 2,        /* shapes or element types that do not fit */
    WF_ERROR_PARSE = 3,       /* a malformed program, file or spec */
    WF_ERROR_UNSUPPORTED = 4, /* well formed, but outside what Weft runs */
    WF_ERROR_LIMIT = 5,       /* past a documented limit */
    WF_ERROR_MEMORY = 6,      /* out of memory, or past the context's budget */
    WF_ERROR_DEVICE = 7,      /* an unknown device, a placement conflict, a driver's failure */
    WF_ERROR_IO = 8,
    WF_ERROR_TRACE = 9, /* a value outside its trace, an unset output */
    WF_ERROR_USER = 10, /* raised by a traced function */
    WF_ERROR_SHARDING = 11,
    WF_ERROR_CLUSTER = 12, /* another process failed, differs or does not answer */
    WF_ERROR_INTERNAL = 13 /* a fault in Weft */
} wf_status;

typedef enum {
    WF_BOOL = 0, /* one byte, 0 or 1 */
    WF_I8 = 1,
    WF_I16 = 2,
    WF_I32 = 3,
    WF_I64 = 4,
    WF_U8 = 5,
    WF_U16 = 6,
    WF_U32 = 7,
    WF_U64 = 8,
    WF_F16 = 9,
    WF_BF16 = 10,
    WF_F32 = 11,
    WF_F64 = 12,
    WF_C64 = 13,  /* two f32 */
    WF_C128 = 14, /* two f64 */
    /* The narrow types, named as ml_dtypes names them. An element takes one byte: its bits are the
     * low ones, and the others are ignored. */
    WF_I2 = 15,
    WF_I4 = 16,
    WF_U2 = 17,
    WF_U4 = 18,
    WF_F4E2M1FN = 19,
    WF_F6E2M3FN = 20,
    WF_F6E3M2FN = 21,
    WF_F8E3M4 = 22,
    WF_F8E4M3 = 23,
    WF_F8E4M3B11FNUZ = 24,
    WF_F8E4M3FN = 25,
    WF_F8E4M3FNUZ = 26,
    WF_F8E5M2 = 27,
    WF_F8E5M2FNUZ = 28,
    WF_F8E8M0FNU = 29
} wf_dtype;

/* This thread's latest failure, and its message, which is valid until the next one. */
WF_API wf_status wf_last_status(void);
WF_API const char *wf_last_error(void);

/* Forgets that failure. Success does not, so call this once an error is handled: a NULL handle is
 * then reported as itself, and not as that error. */
WF_API void wf_clear_error(void);

/* "f32", "u8" and so on, and the bytes an element takes; NULL and 0 for an unknown type. */
WF_API const char *wf_dtype_name(wf_dtype dtype);
WF_API size_t wf_dtype_size(wf_dtype dtype);

/* Read and write one element in host memory, converting as wf_cast does: for the types that C
 * lacks. With NULL or an unknown type the first gives NaN, and the second WF_ERROR_ARGUMENT. */
WF_API double wf_element_get(wf_dtype dtype, const void *element);
WF_API wf_status wf_element_set(wf_dtype dtype, void *element, double number);

/* Two arguments, a count and a list: WF_DIMS(8, 4). The list lives until the end of the statement.
 * A scalar's shape is written 0, NULL. */
#ifdef __cplusplus
template <size_t N> struct wf_dims_list {
    int64_t at[N];
    const int64_t *data() const {
        return at;
    }
    enum { count = N };
};
template <typename... T> inline wf_dims_list<sizeof...(T)> wf_make_dims(T... dims) {
    return {{static_cast<int64_t>(dims)...}};
}
#define WF_DIMS(...) \
    static_cast<int>(decltype(wf_make_dims(__VA_ARGS__))::count), wf_make_dims(__VA_ARGS__).data()
#else
#define WF_DIMS(...)                                                 \
    (int)(sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), \
        ((const int64_t[]){__VA_ARGS__})
#endif

#endif
