/* Lists in one error all that a program holds and Weft does not run. */
#include "ir/text/syntax.h"
#include "support/text.h"

#include <stdlib.h>

enum {
    MOST_LINES = 3,     /* of Python, named for one refusal */
    RESERVED_BYTES = 64 /* of the message, for its first location's numbers and its last line */
};

/* The refusals that have one message. */
typedef struct {
    const char *message, *position;
    LIST(ir_location) lines; /* distinct, and at most one more than are named */
} refusal_group;

typedef LIST(refusal_group *) group_list;

static void add_line(arena *memory, refusal_group *group, ir_location line) {
    if (!line.file || group->lines.count > MOST_LINES) return;
    EACH (i, group->lines)
        if (group->lines.at[i].file == line.file && group->lines.at[i].line == line.line) return;
    PUSH(memory, group->lines, line);
}

static int earliest_first(const void *a, const void *b) {
    const char *first = (*(refusal_group *const *)a)->position;
    const char *second = (*(refusal_group *const *)b)->position;
    return (first > second) - (first < second);
}

static group_list group_refusals(scanner *in) {
    group_list groups = {0};
    table by_message = {.memory = in->scratch};
    EACH (i, in->refusals) {
        refusal next = in->refusals.at[i];
        void **known = table_slot(&by_message, next.message, strlen(next.message));
        if (!*known) {
            refusal_group fresh = {next.message, next.position, .lines = {0}};
            *known = COPY_ARRAY(in->scratch, refusal_group, &fresh, 1);
            PUSH(in->scratch, groups, *known);
        }
        add_line(in->scratch, *known, next.python_line);
    }
    qsort((void *)groups.at, (size_t)groups.count, sizeof(refusal_group *), earliest_first);
    return groups;
}

/* A message is "what is refused; the remedy". The brief form has no folders, and leaves out a
 * remedy that an earlier refusal gave. */
static void describe(text *out, const refusal_group *group, bool is_brief) {
    const char *remedy = strstr(group->message, "; ");
    int length = remedy ? (int)(remedy - group->message) : (int)strlen(group->message);
    if (!remedy) remedy = "; write this part with other ops, or compute it outside the program";
    if (is_brief && strstr(text_string(out), remedy)) remedy = "";
    text_format(out, "%.*s%s", length, group->message, remedy);
    for (int i = 0; i < group->lines.count && i < MOST_LINES; i++) {
        const char *file = group->lines.at[i].file, *slash = strrchr(file, '/');
        text_format(out, "%s%s:%d", i ? ", " : " (from ", is_brief && slash ? slash + 1 : file,
                    group->lines.at[i].line);
    }
    if (group->lines.count) text_format(out, group->lines.count > MOST_LINES ? ", ...)" : ")");
}

/* Returns how many of the groups there was room for. The first one's location is left to ir_read.
 */
static int list_groups(scanner *in, text *out, group_list groups, bool is_brief) {
    size_t room = ERROR_MESSAGE_BYTES - RESERVED_BYTES;
    EACH (i, groups) {
        size_t before = out->size;
        if (i) text_format(out, "\n");
        if (i && !is_brief && !in->binary) {
            ir_location place = scan_location(in, groups.at[i]->position);
            text_format(out, "%s:%d:%d: ", place.file, place.line, place.column);
        }
        describe(out, groups.at[i], is_brief);
        if (i && out->size + strlen(in->file) > room) {
            out->size = before;
            return i;
        }
    }
    return groups.count;
}

void raise_refusals(scanner *in) {
    group_list groups = group_refusals(in);
    text out = {.memory = in->scratch};
    int listed = list_groups(in, &out, groups, false);
    if (listed < groups.count) {
        out = (text){.memory = in->scratch};
        listed = list_groups(in, &out, groups, true);
    }
    if (listed < groups.count) text_format(&out, "\nand %d more", groups.count - listed);
    in->cursor = groups.at[0]->position;
    error_raise(WF_ERROR_UNSUPPORTED, "%.*s", (int)out.size, out.data);
}
