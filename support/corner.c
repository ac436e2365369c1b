/* A corner is copied in the longest runs that lie together in both arrays. */
#include "support/corner.h"

#include "support/integer.h"

#include <stdbool.h>
#include <string.h>

void copy_corner(int64_t element_bytes, int rank, void *to, const int64_t *to_dims,
                 const void *from, const int64_t *from_dims) {
    int64_t rows = rank ? min_i64(to_dims[0], from_dims[0]) : 1;
    int64_t to_row = element_bytes, from_row = element_bytes;
    bool has_same_rows = true;
    for (int d = 1; d < rank; d++) {
        to_row *= to_dims[d];
        from_row *= from_dims[d];
        has_same_rows &= to_dims[d] == from_dims[d];
    }
    if (!rows || !to_row || !from_row) return;
    if (has_same_rows) {
        memcpy(to, from, (size_t)(rows * to_row));
        return;
    }
    for (int64_t i = 0; i < rows; i++)
        copy_corner(element_bytes, rank - 1, (char *)to + i * to_row, to_dims + 1,
                    (const char *)from + i * from_row, from_dims + 1);
}
