/* The table of settings, and how each kind of value is read. */
#include "runtime/objects/settings.h"

#include "codegen/registry.h"
#include "rt/pool.h"
#include "support/integer.h"
#include "support/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CPU_DEVICES = 4096 };

typedef struct {
    const char *name;
    /* Says whether the value is good. It has been trimmed and put in lower case, unless verbatim.
     */
    bool (*read)(char *value, void *field);
    size_t offset;
    const char *fallback; /* NULL leaves the field zero */
    const char *expected;
} setting;

static char *trim(char *value) {
    while (isspace((unsigned char)*value)) value++;
    for (size_t end = strlen(value); end && isspace((unsigned char)value[end - 1]);)
        value[--end] = 0;
    return value;
}

static char *normal_form(arena *memory, const char *value, size_t size) {
    char *copy = arena_format(memory, "%.*s", (int)size, value);
    for (char *at = copy; *at; at++) *at = (char)tolower((unsigned char)*at);
    return trim(copy);
}

static int find_word(const char *word, const char *const *words, int count) {
    for (int i = 0; i < count; i++)
        if (!strcmp(word, words[i])) return i;
    return -1;
}

static bool read_backends(char *value, void *field) {
    static const char *const names[] = {"cpu", "cuda", "interpreter", "gpu"};
    backend_list *list = field;
    for (unsigned seen = 0; value;) {
        int kind = find_word(trim(strsep(&value, ",")), names, COUNT_OF(names));
        if (kind < 0) return false;
        if (kind == BACKEND_COUNT) kind = BACKEND_CUDA;
        if (!(seen >> kind & 1)) list->at[list->count++] = (backend_kind)kind;
        seen |= 1U << kind;
    }
    return true;
}

/* A bit for each word of the list. */
static bool read_set(char *value, unsigned *set, const char *const *words, int count) {
    while (value) {
        int word = find_word(trim(strsep(&value, ",")), words, count);
        if (word < 0) return false;
        *set |= 1U << word;
    }
    return true;
}

static bool read_topics(char *value, void *field) {
    return read_set(value, field, log_topic_names, LOG_TOPIC_COUNT);
}

static bool read_libraries(char *value, void *field) {
    static const char *const names[] = {"cublas", "nccl"};
    return !strcmp(value, "none") || read_set(value, field, names, COUNT_OF(names));
}

static bool read_switch(char *value, void *field) {
    *(bool *)field = !strcmp(value, "on");
    return *(bool *)field || !strcmp(value, "off");
}

static bool read_overlap(char *value, void *field) {
    static const char *const names[] = {"auto", "on", "off"};
    int word = find_word(value, names, COUNT_OF(names));
    if (word >= 0) *(overlap_choice *)field = (overlap_choice)word;
    return word >= 0;
}

static bool read_count(const char *value, int *count, int most) {
    char *rest;
    long number = strtol(value, &rest, 10);
    *count = (int)number;
    return !*rest && number >= 1 && number <= most;
}

static bool read_devices(char *value, void *field) {
    return read_count(value, field, MAX_CPU_DEVICES);
}

static bool read_threads(char *value, void *field) {
    return read_count(value, field, POOL_MAX_THREADS);
}

/* Digits with at most one point, whatever the locale. Returns what follows them, or NULL. */
static char *read_decimal(char *value, double *number) {
    double digits = 0, scale = 1;
    bool after_point = false, any = false;
    for (; isdigit((unsigned char)*value) || (*value == '.' && !after_point); value++) {
        if (*value == '.') {
            after_point = true;
            continue;
        }
        digits = 10 * digits + (*value - '0');
        scale *= after_point ? 10 : 1;
        any = true;
    }
    *number = digits / scale;
    return any ? trim(value) : NULL;
}

static bool read_bytes(char *value, void *field) {
    static const char *const units[] = {"",   "b",   "kb",  "mb",  "gb",
                                        "tb", "kib", "mib", "gib", "tib"};
    static const double scales[] = {1, 1, 1e3, 1e6, 1e9, 1e12, 0x1p10, 0x1p20, 0x1p30, 0x1p40};
    double number;
    const char *rest = read_decimal(value, &number);
    int unit = rest ? find_word(rest, units, COUNT_OF(units)) : -1;
    if (unit < 0 || !(number * scales[unit] >= 1 && number * scales[unit] < 0x1p62)) return false;
    *(int64_t *)field = (int64_t)(number * scales[unit]);
    return true;
}

static bool read_seconds(char *value, void *field) {
    double *seconds = field;
    const char *rest = read_decimal(value, seconds);
    return rest && !*rest && *seconds > 0 && *seconds <= 1e9;
}

static bool read_target(char *value, void *field) {
    return target_for_cpu(value, field) == WF_OK;
}

static bool read_text(char *value, void *field) {
    *(char **)field = value;
    return true;
}

static bool read_verbatim(char *value, void *field) {
    return read_text(value, field);
}

const char *const log_topic_names[LOG_TOPIC_COUNT] = {"compile",  "cache",   "shard",
                                                      "transfer", "cluster", "perf"};

#define SIZE "a size such as 500MB or 2GiB"
#define SETTING(name, field, read, fallback, expected) \
    {name, read, offsetof(settings, field), fallback, expected}

static const setting table_of_settings[] = {
    SETTING("backend", backends, read_backends, "cuda,cpu",
            "cpu, cuda (or gpu), interpreter, or a list of them"),
    SETTING("cpu_devices", cpu_devices, read_devices, "1", "a number from 1 to 4096"),
    SETTING("threads", threads, read_threads, NULL, "a number from 1 to 1024"),
    SETTING("cpu_target", cpu_target, read_target, "native", cpu_target_names),
    SETTING("cuda_devices", cuda_devices, read_text, NULL, "a list of ordinals"),
    SETTING("cuda_persistent", cuda_persistent, read_switch, "on", "on or off"),
    SETTING("cuda_libraries", cuda_libraries, read_libraries, "cublas,nccl",
            "cublas, nccl, both as a list, or none"),
    SETTING("cache", cache, read_verbatim, NULL, "a folder, or off"),
    SETTING("cache_limit", cache_limit, read_bytes, "1gib", SIZE),
    SETTING("memory_limit", memory_limit, read_bytes, NULL, SIZE),
    SETTING("collective_timeout", collective_timeout, read_seconds, "300", "a number of seconds"),
    SETTING("overlap", overlap, read_overlap, "auto", "auto, on or off"),
    SETTING("coordinator", coordinator, read_text, NULL, "HOST:PORT"),
    SETTING("processes", processes, read_text, NULL, "a number"),
    SETTING("process", process, read_text, NULL, "a rank, or new"),
    SETTING("secret", secret, read_verbatim, NULL, "any text"),
    SETTING("check_bounds", check_bounds, read_switch, "off", "on or off"),
    SETTING("check_replicas", check_replicas, read_switch, "off", "on or off"),
    SETTING("name", name, read_verbatim, NULL, "any text"),
    SETTING("dump", dump, read_verbatim, NULL, "a folder"),
    SETTING("log", log, read_topics, NULL,
            "a list of compile, cache, shard, transfer, cluster and perf"),
};

enum { SETTING_COUNT = COUNT_OF(table_of_settings) };

static bool is_set(const char *value) {
    return value && value[strspn(value, " \t\r\n")];
}

/* Which setting "name=value" is for. */
static int find_setting(arena *memory, const char *entry) {
    if (!strchr(entry, '='))
        error_raise(WF_ERROR_ARGUMENT, "the setting \"%s\" is not written name=value", entry);
    const char *name = normal_form(memory, entry, strcspn(entry, "="));
    text known = {.memory = memory};
    for (int i = 0; i < SETTING_COUNT; i++) {
        if (!strcmp(name, table_of_settings[i].name)) return i;
        text_format(&known, "%s%s", i ? ", " : "", table_of_settings[i].name);
    }
    error_raise(WF_ERROR_ARGUMENT, "no setting is named \"%s\"; there are %s", name, known.data);
}

static void read_setting(arena *memory, const setting *row, const char *value, settings *into) {
    const char *source = row->name;
    if (!is_set(value)) {
        char *variable = arena_format(memory, "WEFT_%s", row->name);
        for (char *at = variable; *at; at++) *at = (char)toupper((unsigned char)*at);
        source = variable;
        value = secure_getenv(variable);
    }
    if (!is_set(value)) value = row->fallback;
    if (!value) return;
    char *copy = row->read == read_verbatim ? arena_format(memory, "%s", value)
                                            : normal_form(memory, value, strlen(value));
    if (!row->read(copy, (char *)into + row->offset))
        error_raise(WF_ERROR_ARGUMENT, "%s=%s: expected %s", source, value, row->expected);
}

static char *cache_folder(arena *memory, char *given) {
    if (given) return strcmp(normal_form(memory, given, strlen(given)), "off") ? given : NULL;
    const char *base = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    if (base && *base == '/') return arena_format(memory, "%s/weft", base);
    return home && *home == '/' ? arena_format(memory, "%s/.cache/weft", home) : NULL;
}

settings settings_read(arena *memory, const char *const *given) {
    const char *values[SETTING_COUNT] = {0};
    for (; given && *given; given++) {
        int index = find_setting(memory, *given);
        values[index] = strchr(*given, '=') + 1;
    }
    settings result = {0};
    for (int i = 0; i < SETTING_COUNT; i++)
        read_setting(memory, &table_of_settings[i], values[i], &result);
    if (!result.threads) result.threads = pool_allowed_cores();
    result.cache = cache_folder(memory, result.cache);
    return result;
}
