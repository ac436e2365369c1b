/* The targets that this build has, by the names that users give them. */
#ifndef WEFT_CODEGEN_REGISTRY_H
#define WEFT_CODEGEN_REGISTRY_H

#include "codegen/target.h"

/* For messages: what target_for_cpu takes, and the stages that print a target's assembly. */
extern const char cpu_target_names[], assembly_stage_names[];

/* A CPU of this machine's architecture: "native", or one that it need not be able to run. */
wf_status target_for_cpu(const char *name, codegen_target *target);

/* The same, or a GPU. */
wf_status target_named(const char *name, codegen_target *target);

/* Whether a stage's name is that of one target's assembly language. */
bool names_assembly_language(const char *stage);

/* Changes the target as wf_jit_lower's arguments ask: to `name` unless that is NULL, and in any
 * case to one whose language the stage names, if it names one. */
wf_status target_for_stage(const char *stage, const char *name, codegen_target *target);

/* Has LLVM load its code generator for each. Not for two threads at once. */
void register_targets_with_llvm(void);

#endif
