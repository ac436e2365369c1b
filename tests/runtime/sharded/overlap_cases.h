/* Training steps whose collectives can be hidden, for any kind of device. */
#ifndef WEFT_TESTS_RUNTIME_SHARDED_OVERLAP_CASES_H
#define WEFT_TESTS_RUNTIME_SHARDED_OVERLAP_CASES_H

#include "tests/runtime/helpers.h"

/* Both have two devices or more, and the first has overlap=on. It releases them. */
void assert_overlap_changes_no_bit(wf_context *overlapping, wf_context *plain);

/* How many collectives `weft explain` calls hidden in a scan over that many layers. */
int count_hidden(wf_context *context, int64_t layers);

#endif
