/* Continues prompts with a Llama from a GGUF file, always choosing the likeliest token. */
#include "model.h"
#include "tokenizer.h"

#include <getopt.h>
#include <stdlib.h>
#include <time.h>

static const char USAGE[] =
    "usage: llama [OPTION...] MODEL.gguf [PROMPT...]\n"
    "  --tokens N    the most to generate (128)\n"
    "  --devices N   how many share the model (1)\n"
    "  --exact       does not quantise activations\n"
    "  --json        prints each prompt's tokens, and those that follow, in place of the text\n"
    "  --bench       prints tokens a second for prefill and for decoding, as JSON\n"
    "  --prefill N   the length of the prompt that --bench reads (512)\n";

static const char DEFAULT_PROMPT[] = "Once upon a time";
enum { BENCH_ROUNDS = 3, MOST_OPTION = 1 << 20 };

typedef struct {
    int tokens, devices, prefill;
    bool exact, json, bench;
} options;

static int smaller(int a, int b) {
    return a < b ? a : b;
}

/* ---- Text ---- */

static bool generate(model *llama, const tokenizer *coder, const int32_t *prompt, int count,
                     options asked) {
    if (!count) return complain("the prompt is empty");
    int most = smaller(asked.tokens, model_longest(llama) - count + 1);
    int32_t token;
    if (!model_start(llama, most > 0 ? count + most - 1 : count)) return false;
    if (!model_compile(llama, count) || (most > 1 && !model_compile(llama, 1))) return false;
    if (!model_read(llama, prompt, count, &token)) return false;
    if (asked.json) {
        printf("{\"prompt\": [");
        for (int i = 0; i < count; i++) printf("%s%d", i ? ", " : "", prompt[i]);
        printf("], \"tokens\": [");
    }
    for (int made = 1;; made++) {
        if (asked.json)
            printf("%s%d", made > 1 ? ", " : "", token);
        else
            tokenizer_write(coder, token, stdout);
        fflush(stdout);
        if (made == most || tokenizer_is_end(coder, token)) break;
        if (!model_read(llama, &token, 1, &token)) return false;
    }
    if (asked.json) printf("], \"compiles\": %lld}", (long long)model_compile_count(llama));
    printf("\n");
    return true;
}

static bool continue_prompt(model *llama, const tokenizer *coder, const char *text, options asked) {
    int count;
    int32_t *prompt = tokenizer_encode(coder, text, &count);
    if (prompt && !asked.json) fputs(text, stdout);
    bool fine = prompt && generate(llama, coder, prompt, count, asked);
    free(prompt);
    return fine;
}

static bool continue_prompts(model *llama, const wf_weights *file, char **prompts, options asked) {
    tokenizer *coder = tokenizer_load(file);
    bool fine = coder != NULL;
    if (fine && !*prompts) fine = continue_prompt(llama, coder, DEFAULT_PROMPT, asked);
    for (; fine && *prompts; prompts++) fine = continue_prompt(llama, coder, *prompts, asked);
    tokenizer_release(coder);
    return fine;
}

/* ---- Speed ---- */

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Tokens a second, or 0 after a failure, for reading `count` into an empty cache, `step` at a time.
 * A first round, which is not timed, brings the file into memory. */
static double reading_speed(model *llama, int capacity, int count, int step) {
    int32_t *tokens = allocate((size_t)count, sizeof *tokens), next;
    for (int i = 0; i < count; i++) tokens[i] = i % model_vocabulary(llama);
    bool fine = true;
    double seconds = 0;
    for (int round = 0; fine && round <= BENCH_ROUNDS; round++) {
        fine = model_start(llama, capacity);
        double start = seconds_now();
        for (int done = 0; fine && done < (round ? count : step); done += step)
            fine = model_read(llama, tokens + done, step, &next);
        if (round) seconds += seconds_now() - start;
    }
    free(tokens);
    return fine ? BENCH_ROUNDS * count / seconds : 0;
}

static bool bench(model *llama, options asked) {
    int prefill_tokens = smaller(asked.prefill, model_longest(llama));
    int decode_tokens = smaller(asked.tokens, model_longest(llama));
    int capacity = prefill_tokens > decode_tokens ? prefill_tokens : decode_tokens;
    if (!model_start(llama, capacity) || !model_compile(llama, prefill_tokens) ||
        !model_compile(llama, 1))
        return false;
    double prefill = reading_speed(llama, capacity, prefill_tokens, prefill_tokens);
    double decode = prefill > 0 ? reading_speed(llama, capacity, decode_tokens, 1) : 0;
    if (decode == 0) return false;
    printf("{\"prefill_tokens\": %d, \"prefill_tokens_per_second\": %.1f, "
           "\"decode_tokens\": %d, \"decode_tokens_per_second\": %.1f}\n",
           prefill_tokens, prefill, decode_tokens, decode);
    return true;
}

/* ---- The command line ---- */

/* 0 for anything but a number from 1 to MOST_OPTION. */
static int positive_number(const char *digits) {
    char *end;
    long number = strtol(digits, &end, 10);
    return !*end && number > 0 && number <= MOST_OPTION ? (int)number : 0;
}

static bool parse_options(int argc, char **argv, options *asked) {
    static const struct option known[] = {{"tokens", required_argument, NULL, 't'},
                                          {"devices", required_argument, NULL, 'd'},
                                          {"prefill", required_argument, NULL, 'p'},
                                          {"exact", no_argument, NULL, 'e'},
                                          {"json", no_argument, NULL, 'j'},
                                          {"bench", no_argument, NULL, 'b'},
                                          {NULL, 0, NULL, 0}};
    for (int letter; (letter = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (letter) {
        case 't': asked->tokens = positive_number(optarg); break;
        case 'd': asked->devices = positive_number(optarg); break;
        case 'p': asked->prefill = positive_number(optarg); break;
        case 'e': asked->exact = true; break;
        case 'j': asked->json = true; break;
        case 'b': asked->bench = true; break;
        default: return false;
        }
    }
    return asked->tokens && asked->devices && asked->prefill && optind < argc;
}

int main(int argc, char **argv) {
    options asked = {.tokens = 128, .devices = 1, .prefill = 512};
    if (!parse_options(argc, argv, &asked)) {
        fputs(USAGE, stderr);
        return 2;
    }
    char setting[32];
    snprintf(setting, sizeof setting, "cpu_devices=%d", asked.devices);
    wf_context *context = wf_context_create((const char *[]){setting, NULL});
    wf_weights *file = wf_weights_open(context, argv[optind]);
    if (!file) weft_failed();
    model *llama = file ? model_load(context, file, asked.devices, asked.exact) : NULL;
    bool fine = llama != NULL;
    if (fine && asked.bench)
        fine = bench(llama, asked);
    else if (fine)
        fine = continue_prompts(llama, file, argv + optind + 1, asked);
    model_release(llama);
    wf_weights_release(file);
    wf_context_release(context);
    return !fine;
}
