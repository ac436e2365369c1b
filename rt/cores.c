/* How many cores this process may keep busy. */
#include "rt/pool.h"
#include "support/integer.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The file's first two numbers; 0 for any that it lacks. */
static void read_numbers(const char *folder, const char *name, int64_t numbers[2]) {
    char path[PATH_MAX + 32], line[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file && !fgets(line, sizeof line, file)) line[0] = 0;
    if (file) fclose(file);
    char *rest;
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static int64_t quota_of_folder(const char *folder) {
    int64_t quota[2], period[2];
    read_numbers(folder, "cpu.max", quota); /* version 2: "quota period", or "max period" */
    if (quota[0] > 0 && quota[1] > 0) return ceil_divide(quota[0], quota[1]);
    read_numbers(folder, "cpu.cfs_quota_us", quota);
    read_numbers(folder, "cpu.cfs_period_us", period);
    return quota[0] > 0 && period[0] > 0 ? ceil_divide(quota[0], period[0]) : POOL_MAX_THREADS;
}

/* A line is "id:controllers:/path". In a container only the last of the parents may exist. */
static int64_t quota_of_line(char *line, const char *root) {
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    if (!line || (*controllers && !strstr(controllers, "cpu"))) return POOL_MAX_THREADS;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, strsep(&line, "\n"));
    int64_t cores = POOL_MAX_THREADS;
    for (char *slash = folder + strlen(folder); slash && slash >= folder + strlen(root);
         slash = strrchr(folder, '/')) {
        *slash = 0;
        cores = min_i64(cores, quota_of_folder(folder));
    }
    return cores;
}

int cgroup_cores(const char *membership, const char *root) {
    int64_t cores = POOL_MAX_THREADS;
    FILE *file = fopen(membership, "re");
    if (!file) return (int)cores;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);)
        cores = min_i64(cores, quota_of_line(line, root));
    fclose(file);
    return (int)cores;
}

int pool_allowed_cores(void) {
    cpu_set_t allowed[8]; /* the kernel refuses a mask shorter than its own */
    if (sched_getaffinity(0, sizeof allowed, allowed)) return 1;
    return (int)min_i64(CPU_COUNT_S(sizeof allowed, allowed),
                        cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup"));
}
