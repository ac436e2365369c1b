/* An op's options, which are given as text: "stride=2, padding=same". */
#ifndef WEFT_TRACER_OPS_OPTIONS_H
#define WEFT_TRACER_OPS_OPTIONS_H

#include "support/arena.h"

typedef LIST(const char *) option_list;

/* What lies between the commas, without spaces. NULL has none. */
option_list split_options(const char *options);

#endif
