/* Sectors and banks, by the CUDA programming guide's rules. */
#include "counts/requests.h"

enum { BANKS = 32, WORD_BYTES = 4 };

static bool takes_part(const request *r, int lane) {
    return r->lanes >> lane & 1;
}

/* The most turns that any bank needs for these lanes. A lane's later words lie in the next banks,
 * and so conflict just as its first does. */
static int ways(const request *r, int first, int count, shared_manner manner) {
    int turns[BANKS] = {0}, most = 0;
    for (int lane = first; lane < first + count; lane++) {
        if (!takes_part(r, lane)) continue;
        uint64_t word = r->addresses[lane] / WORD_BYTES;
        bool is_shared = false;
        for (int other = first; other < lane && manner != SHARED_ATOMIC; other++)
            is_shared |= takes_part(r, other) && r->addresses[other] / WORD_BYTES == word;
        if (!is_shared && ++turns[word % BANKS] > most) most++;
    }
    return most;
}

static bool pairs_agree(const request *r, int distance) {
    for (int lane = 0; lane < PTX_WARP; lane++)
        if (takes_part(r, lane) && takes_part(r, lane ^ distance) &&
            r->addresses[lane] != r->addresses[lane ^ distance])
            return false;
    return true;
}

/* Accesses of 8 and 16 bytes are served half and a quarter of a warp at a time. */
void count_shared(const request *r, shared_manner manner, kernel_counts *counts) {
    int bytes = r->bytes[__builtin_ctz(r->lanes)];
    int together = bytes <= WORD_BYTES ? PTX_WARP : WAVEFRONT_BYTES / bytes;
    if (together < PTX_WARP && manner == SHARED_READ && (pairs_agree(r, 1) || pairs_agree(r, 2)))
        together *= 2;
    for (int first = 0; first < PTX_WARP; first += together) {
        int turns = ways(r, first, together, manner);
        if (!turns) continue;
        counts->totals[COUNT_WAVEFRONTS] += turns;
        counts->totals[COUNT_CONFLICTS] += turns - 1;
        if (turns > counts->worst_conflict) counts->worst_conflict = turns;
    }
}

/* An access is aligned to its size, so it lies in one sector. */
int count_global(const request *r, kernel_counts *counts, uint64_t sectors[PTX_WARP]) {
    uint32_t used[PTX_WARP] = {0}; /* a bit for each byte */
    int count = 0;
    for (int lane = 0; lane < PTX_WARP; lane++) {
        if (!takes_part(r, lane)) continue;
        uint64_t sector = r->addresses[lane] / SECTOR_BYTES;
        int at = count - 1;
        while (at >= 0 && sectors[at] != sector) at--;
        if (at < 0) sectors[at = count++] = sector;
        used[at] |= ((1u << r->bytes[lane]) - 1) << r->addresses[lane] % SECTOR_BYTES;
    }
    for (int at = 0; at < count; at++)
        counts->totals[COUNT_USED_BYTES] += __builtin_popcount(used[at]);
    counts->totals[COUNT_SECTORS] += count;
    return count;
}
