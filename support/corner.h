/* Moving elements between a padded array and one of the exact size. */
#ifndef WEFT_SUPPORT_CORNER_H
#define WEFT_SUPPORT_CORNER_H

#include <stdint.h>

/* Copies the corner at index 0 that two dense arrays have in common. */
void copy_corner(int64_t element_bytes, int rank, void *to, const int64_t *to_dims,
                 const void *from, const int64_t *from_dims);

#endif
