/* In which of its device's memories each result is put. A compile option lists their kinds, with
 * commas between, since the program's own attributes for that are hints to Weft. */
#include "pjrt/executable.h"

#include <stdlib.h>
#include <string.h>

/* Numbers of fields: in XLA's CompileOptionsProto, a map's entry, and OptionOverrideProto. */
enum { OPTIONS_OVERRIDES = 7, ENTRY_KEY = 1, ENTRY_VALUE = 2, OVERRIDE_STRING = 1 };

static bool is_text(byte_span bytes, const char *text) {
    return bytes.size == strlen(text) && !memcmp(bytes.at, text, bytes.size);
}

static byte_span find_list(byte_span options) {
    proto_value entry;
    while (proto_take_field(&options, OPTIONS_OVERRIDES, &entry))
        if (is_text(proto_find(entry.bytes, ENTRY_KEY).bytes, "weft_result_memories"))
            return proto_find(proto_find(entry.bytes, ENTRY_VALUE).bytes, OVERRIDE_STRING).bytes;
    return (byte_span){0};
}

/* An empty item, or none, means the default. */
static pjrt_error *take_kind(byte_span *list, int *kind) {
    byte_span name = {list->at, 0};
    while (name.size < list->size && name.at[name.size] != ',') name.size++;
    size_t taken = name.size + (name.size < list->size);
    if (taken) *list = (byte_span){list->at + taken, list->size - taken};
    for (*kind = 0; *kind < MEMORY_KIND_COUNT; ++*kind)
        if (!name.size || is_text(name, memory_kind_names[*kind])) return NULL;
    return error_create(CODE_INVALID_ARGUMENT, "Weft has no memory of the kind \"%.*s\"",
                        (int)name.size, name.at);
}

pjrt_error *result_memories_choose(pjrt_executable *executable) {
    size_t count = executable->results.count;
    result_memories *memories = &executable->memories;
    memories->kinds = calloc(count + 1, sizeof(int));
    memories->names = (const char **)calloc(count + 1, sizeof(char *));
    memories->name_sizes = calloc(count + 1, sizeof(size_t));
    if (!memories->kinds || !memories->names || !memories->name_sizes) return error_out_of_memory();
    byte_span list = find_list(executable->options);
    for (size_t i = 0; i < count; i++) {
        pjrt_error *error = take_kind(&list, &memories->kinds[i]);
        if (error) return error;
        memories->names[i] = memory_kind_names[memories->kinds[i]];
        memories->name_sizes[i] = strlen(memories->names[i]);
    }
    return NULL;
}

void result_memories_release(result_memories *memories) {
    free(memories->kinds);
    free((void *)memories->names);
    free(memories->name_sizes);
}

pjrt_error *pjrt_Executable_OutputMemoryKinds(Executable_OutputMemoryKinds_args *args) {
    args->num_outputs = args->executable->results.count;
    args->memory_kinds = args->executable->memories.names;
    args->memory_kind_sizes = args->executable->memories.name_sizes;
    return NULL;
}
