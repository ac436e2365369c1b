/* Any bytes as a file of weights. The targets gguf and safetensors differ only in their seeds. */
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

static void read_arrays(const wf_weights *weights, size_t file_size) {
    size_t total = 0;
    const char *name;
    for (int i = 0; (name = wf_weights_name(weights, i)); i++) {
        wf_array *array = wf_weights_array(weights, name);
        fuzz_require(array && wf_weights_format(weights, name), "a listed array does not load");
        size_t bytes = wf_array_bytes(array);
        total += bytes;
        fuzz_require(total < file_size, "more elements than the file had");
        void *copy = malloc(bytes + 1);
        fuzz_require(!wf_array_to_host(array, copy, bytes), "an array cannot be read");
        free(copy);
        wf_array_release(array);
    }
}

static void read_metadata(const wf_weights *weights) {
    const char *key;
    for (int i = 0; (key = wf_weights_key(weights, i)); i++) {
        for (int64_t item = 0; item < wf_weights_length(weights, key); item++) {
            size_t size;
            const char *text = wf_weights_text(weights, key, item, &size);
            fuzz_require(!text || !text[size], "text does not end");
            wf_clear_error();
            if (!text) wf_weights_number(weights, key, item);
            fuzz_require(!wf_last_status(), "an item is neither text nor a number");
        }
    }
}

FUZZ_TARGET(KEEP_REFUSED) {
    int file = memfd_create("weights", 0);
    fuzz_require(file >= 0 && write(file, data, size) == (ssize_t)size, "no file");
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    wf_weights *weights = wf_weights_open(fuzz_context(), path);
    close(file);
    if (!fuzz_accepted(weights)) return false;
    read_arrays(weights, size);
    read_metadata(weights);
    wf_weights_release(weights);
    return true;
}
