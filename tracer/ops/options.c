/* Splits the text of an op's options. */
#include "tracer/ops/options.h"

#include "tracer/context.h"

#include <string.h>

option_list split_options(const char *options) {
    char *compact = arena_format(scratch(), "%s", options ? options : ""), *end = compact, *rest;
    for (const char *at = compact; *at; at++)
        if (*at != ' ') *end++ = *at;
    *end = 0;
    option_list list = {0};
    for (char *option = strtok_r(compact, ",", &rest); option; option = strtok_r(NULL, ",", &rest))
        PUSH(scratch(), list, option);
    return list;
}
