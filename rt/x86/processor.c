/* What an x86 processor says of itself, and its instructions for waiting and ordering. */
#include "rt/processor.h"

#include "program/x86/features.h"
#include "support/error.h"
#include "support/integer.h"

#include <cpuid.h>
#include <errno.h>
#include <immintrin.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { EAX, EBX, ECX, EDX, REGISTER_COUNT };

/* Bits of XCR0, in which the operating system says what it saves. Every one saves XMM. */
enum { SAVES_XMM = 0, SAVES_YMM = 0x6, SAVES_ZMM = 0xe6, SAVES_TILES = 0x60000 };

typedef struct {
    uint64_t mask;
    const char *name;
    unsigned leaf, subleaf;
    int reported_in, reported_bit;
    unsigned saved_registers;
} feature;

static const feature features[] = {
#define FEATURE(id, stored_bit, name, leaf, subleaf, reported_in, bit, saved) \
    {X86_##id, name, leaf, subleaf, reported_in, bit, SAVES_##saved},
#include "program/x86/features.def"
#undef FEATURE
};

/* All zero for a leaf that the processor lacks. */
static void ask(unsigned leaf, unsigned subleaf, unsigned answer[REGISTER_COUNT]) {
    memset(answer, 0, REGISTER_COUNT * sizeof *answer);
    __get_cpuid_count(leaf, subleaf, &answer[EAX], &answer[EBX], &answer[ECX], &answer[EDX]);
}

static unsigned saved_registers(void) {
    unsigned answer[REGISTER_COUNT];
    ask(1, 0, answer);
    if (!(answer[ECX] & bit_OSXSAVE)) return SAVES_XMM;
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

/* Each leaf is asked for once, as a hypervisor takes microseconds to answer. */
static uint64_t find_features(void) {
    unsigned saved = saved_registers();
    unsigned answers[COUNT_OF(features)][REGISTER_COUNT];
    uint64_t found = 0;
    for (int i = 0; i < COUNT_OF(features); i++) {
        const feature *next = &features[i];
        int first = 0;
        while (features[first].leaf != next->leaf || features[first].subleaf != next->subleaf)
            first++;
        if (first == i) ask(next->leaf, next->subleaf, answers[i]);
        bool is_reported = answers[first][next->reported_in] >> next->reported_bit & 1;
        bool is_saved = (saved & next->saved_registers) == next->saved_registers;
        if (is_reported && is_saved) found |= next->mask;
    }
    return found;
}

static uint64_t features_here;

/* At start-up, so that a program's first run is as quick as any other. */
__attribute__((constructor(101))) static void note_features(void) {
    features_here = find_features();
}

program_isa processor_isa(void) {
    return (program_isa){ARCHITECTURE_X86_64, features_here};
}

/* Linux kills a process that uses AMX's registers without asking. The permission is for all its
 * threads, passes to forks, and is never withdrawn. Gives 0, or else errno. */
static int ask_for_tiles(uint64_t needed) {
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 }; /* ARCH_REQ_XCOMP_PERM, and XCR0's bit */
    static atomic_bool is_granted;
    if (!(needed & X86_AMX_TILE) || is_granted) return 0;
    if (syscall(SYS_arch_prctl, (long)REQUEST_PERMISSION, (long)TILE_DATA)) return errno;
    is_granted = true;
    return 0;
}

bool processor_allows(program_isa needed) {
    return needed.architecture == ARCHITECTURE_X86_64 && !(needed.features & ~features_here) &&
           !ask_for_tiles(needed.features);
}

static wf_status refuse_tiles(int code) {
    const char *cause =
        code == ENOSPC ? "a thread's sigaltstack is too small for its registers" : strerror(code);
    return error_set(WF_ERROR_DEVICE,
                     "the program needs AMX, which Linux refused: %s; choose another cpu_target",
                     cause);
}

static wf_status refuse_features(uint64_t lacking) {
    char names[ERROR_MESSAGE_BYTES / 2] = "";
    size_t used = 0;
    for (int i = 0; i < COUNT_OF(features); i++)
        if (lacking & features[i].mask)
            used += (size_t)snprintf(names + used, sizeof names - used, "%s, ", features[i].name);
    return error_set(WF_ERROR_DEVICE,
                     "the program needs %swhich this processor lacks; choose another cpu_target",
                     used ? names : "an unknown feature, ");
}

wf_status processor_check(program_isa needed) {
    if (needed.architecture != ARCHITECTURE_X86_64)
        return error_set(WF_ERROR_DEVICE, "the program is not for x86-64, as this processor is");
    uint64_t lacking = needed.features & ~features_here;
    if (lacking) return refuse_features(lacking);
    int refusal = ask_for_tiles(needed.features);
    return refusal ? refuse_tiles(refusal) : WF_OK;
}

void processor_describe(char *description, size_t size) {
    enum { BRAND_LEAVES = 3 };
    const unsigned first_brand_leaf = 0x80000002;
    unsigned brand[BRAND_LEAVES + 1][REGISTER_COUNT] = {{0}}; /* 48 characters, then zeros */
    for (unsigned i = 0; i < BRAND_LEAVES; i++) ask(first_brand_leaf + i, 0, brand[i]);
    char *name = (char *)brand;
    for (size_t end = strlen(name); end && name[end - 1] == ' ';) name[--end] = 0;
    snprintf(description, size, "%s", name + strspn(name, " "));
}

void processor_pause(void) {
    _mm_pause();
}

void processor_fence_streamed_stores(void) {
    _mm_sfence();
}
