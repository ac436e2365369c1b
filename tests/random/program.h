/* A random program with its inputs, and the things that it can be run on. */
#ifndef WEFT_TESTS_RANDOM_PROGRAM_H
#define WEFT_TESTS_RANDOM_PROGRAM_H

#include "ir/ir.h"
#include "weft/context.h"

/* An element may be off by the absolute part, plus the relative part times what is expected. With
 * an absolute part of 0 it must match bit for bit. */
typedef struct {
    double absolute, relative;
} error_bound;

typedef struct {
    uint64_t seed;
    const ir_module *module;
    const void *const *arguments;
    const error_bound *tolerances; /* by value id */
} random_program;

/* The same seed gives the same program. One in ten has arrays large enough to be cut into blocks
 * and shared by threads, and with `large` all do. Raises on a fault in the generator. */
random_program generate_program(arena *memory, uint64_t seed, bool large);

/* A given module with small whole numbers for arguments, to be compared bit for bit. */
random_program with_random_arguments(const ir_module *module, uint64_t seed);

/* Something to compare with the interpreter. Both functions raise on failure. */
typedef struct {
    const char *name, *description;
    /* Changes the module but not what it computes, as by adding shardings; or NULL. A failure is
     * printed in this form. */
    ir_module *(*prepare)(const ir_module *module, uint64_t seed);
    void (*run)(const ir_module *module, const void *const *arguments, void *const *results);
} subject;

extern const subject subjects[];
extern const int subject_count;

/* For the sharded subjects. Meshes have at most this many devices. */
enum { MOST_RANDOM_DEVICES = 12 };
ir_module *add_random_shardings(const ir_module *source, uint64_t seed);
void run_partitioned(const ir_module *module, const void *const *arguments, void *const *results);

ir_module *add_random_placements(const ir_module *source, uint64_t seed);

/* The context that the backend's subjects run in, or NULL with the error set. */
wf_context *subjects_context(void);

/* Releases what the subjects keep between programs. */
void release_subjects(void);

/* Runs the module on the interpreter, into new buffers in its arena. */
void **interpret_program(const ir_module *module, const void *const *arguments);

/* Raises, naming the first wrong element, unless the subject agrees with the interpreter. */
void check_program(const subject *tested, const random_program *program);

/* A program with as few results and nodes as keep `fails` true. */
random_program shrink_program(const random_program *program,
                              bool (*fails)(const random_program *program, void *user), void *user);

#endif
