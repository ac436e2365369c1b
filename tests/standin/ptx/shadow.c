/* A hash table of pages. A page's cells are as wide as the narrowest access to it, so that most
 * accesses meet one cell. */
#include "ptx/shadow.h"

enum { PAGE_BYTES = 256, WIDEST_CELL = 16, FEWEST_PLACES = 64 };

typedef struct {
    uint64_t number;
    shadow_cell *cells; /* NULL at a free place */
    int cell_shift;     /* log2 of a cell's bytes */
} page;

static page *places;
static size_t place_count, page_count;

static page *place_of(uint64_t number) {
    size_t at = number * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    for (;; at++) {
        page *p = &places[at & (place_count - 1)];
        if (!p->cells || p->number == number) return p;
    }
}

static void grow(void) {
    page *old = places;
    size_t old_count = place_count;
    place_count = old_count ? 4 * old_count : FEWEST_PLACES;
    places = allocate(place_count * sizeof *places);
    for (size_t n = 0; n < old_count; n++)
        if (old[n].cells) *place_of(old[n].number) = old[n];
    free(old);
}

static void set_width(page *p, int cell_shift) {
    size_t count = (size_t)PAGE_BYTES >> cell_shift;
    shadow_cell *cells = allocate(count * sizeof *cells);
    for (size_t n = 0; p->cells && n < count; n++)
        cells[n] = p->cells[n << cell_shift >> p->cell_shift];
    page_count += !p->cells;
    free(p->cells);
    p->cells = cells;
    p->cell_shift = cell_shift;
}

shadow_cell *shadow_find(uint64_t address, size_t bytes, size_t *cell_bytes) {
    if (2 * page_count >= place_count) grow();
    page *p = place_of(address / PAGE_BYTES);
    int cell_shift = __builtin_ctzll(bytes | WIDEST_CELL);
    if (!p->cells || cell_shift < p->cell_shift) {
        p->number = address / PAGE_BYTES;
        set_width(p, cell_shift);
    }
    *cell_bytes = (size_t)1 << p->cell_shift;
    return p->cells + (address % PAGE_BYTES >> p->cell_shift);
}

void shadow_clear(void) {
    for (size_t n = 0; n < place_count; n++) free(places[n].cells);
    free(places);
    places = NULL;
    place_count = page_count = 0;
}
