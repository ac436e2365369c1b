/* The donated arguments are sorted a batch at a time on the stack, and each other argument is
 * looked up in each batch. Comparing all pairs would outweigh a step with a thousand of them. */
#include "rt/overlap.h"

#include "support/error.h"

enum { BATCH_CAPACITY = 128 };

typedef struct {
    uintptr_t start, end;
    int argument;
} range;

/* Its ranges are in order, and disjoint. */
typedef struct {
    int count;
    range at[BATCH_CAPACITY];
} batch;

static range range_of(argument_memory memory) {
    uintptr_t start = (uintptr_t)memory.data;
    return (range){start, start + (uintptr_t)memory.bytes, memory.argument};
}

/* How many of the batch's ranges start before the address. */
static int count_before(const batch *sorted, uintptr_t address) {
    int low = 0, high = sorted->count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted->at[middle].start < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool meets(const batch *sorted, range other, overlap *found) {
    int before = count_before(sorted, other.end);
    if (!before) return false;
    range last = sorted->at[before - 1];
    *found = (overlap){last.argument, other.argument};
    return last.end > other.start && last.argument != other.argument;
}

static void insert(batch *sorted, range added) {
    int place = sorted->count++;
    for (; place && sorted->at[place - 1].start > added.start; place--)
        sorted->at[place] = sorted->at[place - 1];
    sorted->at[place] = added;
}

bool overlap_find(memory_list donated, memory_list all, overlap *found) {
    batch sorted;
    for (int next = 0; next < donated.count;) {
        sorted.count = 0;
        while (next < donated.count && sorted.count < BATCH_CAPACITY) {
            argument_memory memory = donated.at(donated.source, next++);
            if (!memory.bytes) continue;
            if (meets(&sorted, range_of(memory), found)) return true;
            insert(&sorted, range_of(memory));
        }
        for (int i = 0; sorted.count && i < all.count; i++) {
            argument_memory memory = all.at(all.source, i);
            if (memory.bytes && meets(&sorted, range_of(memory), found)) return true;
        }
    }
    return false;
}

wf_status overlap_refuse(memory_list donated, memory_list all) {
    overlap found;
    if (!overlap_find(donated, all, &found)) return WF_OK;
    return error_set(WF_ERROR_ARGUMENT,
                     "argument %d is donated, and its memory overlaps that of argument %d",
                     found.donated, found.other);
}
