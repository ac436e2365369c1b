/* The switches, which README.md describes. */
#include "driver/driver.h"

#include <string.h>

static driver_settings values = {.is_valid = true};

static void reject(const char *name) {
    standin_refuse(0, "%s=%s is not understood", name, getenv(name));
    values.is_valid = false;
}

static long read_number(const char *name, long usual) {
    const char *text = getenv(name);
    if (!text || !*text) return usual;
    char *end;
    long number = strtol(text, &end, 10);
    if (*end || number < 0) reject(name);
    return number;
}

static void read_failure(void) {
    const char *text = getenv("STANDIN_FAIL");
    if (!text || !*text) return;
    char *entry = must_have(strdup(text)), *at = strchrnul(entry, ':');
    long numbers[2] = {0};
    for (int i = 0; i < 2 && *at == ':'; i++) {
        *at = 0;
        numbers[i] = strtol(at + 1, &at, 10);
    }
    if (*at || numbers[0] < 1 || numbers[1] < 1)
        reject("STANDIN_FAIL");
    else
        standin_fail(entry, numbers[0], (int)numbers[1]);
    free(entry);
}

static void read_settings(void) {
    values.devices = read_number("STANDIN_DEVICES", 1);
    values.capability = read_number("STANDIN_CAPABILITY", 80);
    values.memory = read_number("STANDIN_MEMORY", 8L << 30);
    values.driver = read_number("STANDIN_DRIVER", 13000);
    values.peers = read_number("STANDIN_PEERS", 1);
    values.timeout = read_number("STANDIN_TIMEOUT", 120);
    values.finds_races = read_number("STANDIN_FIND_RACES", 1);
    const char *order = getenv("STANDIN_ORDER");
    values.is_reversed = order && strcmp(order, "reverse") == 0;
    if (order && *order && !values.is_reversed && strcmp(order, "forward")) reject("STANDIN_ORDER");
    read_failure();
}

const driver_settings *settings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &values;
}
