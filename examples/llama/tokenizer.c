/* Both kinds cut text into characters, and join the best pair of neighbours until none can be.
 * SentencePiece takes the pair that makes the token with the highest score, and spells what is left
 * over in bytes. GPT-2's kind first cuts the text into words and makes each byte a printable
 * character, and takes the pair that comes earliest in a list of merges. */
#include "tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <math.h>
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>

#define SPACE_MARK "\u2581" /* SentencePiece's space */
#define CONTRACTION "'(?:s|t|re|ve|m|ll|d)"
enum { MARK_BYTES = sizeof SPACE_MARK - 1 };
enum { UNKNOWN = 2, CONTROL = 3, USER_DEFINED = 4, BYTE = 6 }; /* of tokenizer.ggml.token_type */

/* How each model's published tokenizer.json finds words, by tokenizer.ggml.pre. */
typedef struct {
    const char *name, *word;
    bool takes_whole_words; /* a word that is a token needs no merges */
    bool adds_start;        /* unless the file says */
} word_rule;

static const word_rule word_rules[] = {
    {"gpt-2", CONTRACTION "| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"},
    {"smollm", CONTRACTION "| ?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+|\\s+(?![^\\s\\p{N}])|\\s+"},
    {"llama-bpe",
     "(?i:" CONTRACTION
     ")|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}{1,3}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|"
     "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+",
     true, true},
};

typedef struct {
    const char *text;
    size_t size;
    int number;
} entry;

typedef struct {
    entry *entries; /* sorted by text */
    size_t count;
} dictionary;

struct tokenizer {
    const wf_weights *file;
    const word_rule *rule; /* NULL for SentencePiece */
    pcre2_code *word;
    dictionary vocabulary, merges, specials;
    char symbols[256][3]; /* each byte's character, in UTF-8 */
    int start_token;      /* -1 for none */
    bool adds_space;
};

/* ---- Loading ---- */

static int compare_entries(const void *first, const void *second) {
    const entry *a = first, *b = second;
    if (a->size != b->size) return a->size < b->size ? -1 : 1;
    return memcmp(a->text, b->text, a->size);
}

static int look_up(dictionary words, const char *text, size_t size) {
    const entry *found = bsearch(&(entry){text, size, 0}, words.entries, words.count, sizeof(entry),
                                 compare_entries);
    return found ? found->number : -1;
}

static bool load_dictionary(const wf_weights *file, const char *key, dictionary *words) {
    if (!wf_weights_text(file, key, 0, NULL)) return weft_failed();
    words->count = (size_t)wf_weights_length(file, key);
    words->entries = allocate(words->count, sizeof(entry));
    for (size_t i = 0; i < words->count; i++) {
        entry *word = &words->entries[i];
        word->number = (int)i;
        word->text = wf_weights_text(file, key, word->number, &word->size);
    }
    qsort(words->entries, words->count, sizeof(entry), compare_entries);
    return true;
}

static bool has_type(const tokenizer *coder, int32_t token, int type) {
    return wf_weights_number(coder->file, "tokenizer.ggml.token_type", token) == type;
}

static void find_specials(tokenizer *coder) {
    coder->specials.entries = allocate(coder->vocabulary.count, sizeof(entry));
    for (size_t i = 0; i < coder->vocabulary.count; i++) {
        entry word = coder->vocabulary.entries[i];
        bool is_special = has_type(coder, word.number, UNKNOWN) ||
                          has_type(coder, word.number, CONTROL) ||
                          has_type(coder, word.number, USER_DEFINED);
        if (is_special && word.size) coder->specials.entries[coder->specials.count++] = word;
    }
}

/* Printable Latin-1 bytes stand for themselves, and the rest for U+0100 onward. */
static void assign_symbols(tokenizer *coder) {
    for (int byte = 0, spare = 256; byte < 256; byte++) {
        bool printable = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
        int code = printable ? byte : spare++;
        coder->symbols[byte][0] = (char)(code < 0x80 ? code : 0xC0 | code >> 6);
        coder->symbols[byte][1] = (char)(code < 0x80 ? 0 : 0x80 | (code & 0x3F));
    }
}

static bool load_byte_pairs(tokenizer *coder) {
    const char *name = text_or(coder->file, "tokenizer.ggml.pre", "gpt-2");
    for (size_t i = 0; i < sizeof word_rules / sizeof *word_rules; i++)
        if (strcmp(word_rules[i].name, name) == 0) coder->rule = &word_rules[i];
    if (!coder->rule)
        return complain("tokenizer.ggml.pre is %s; expected gpt-2, smollm or llama-bpe", name);
    int error;
    size_t offset;
    coder->word = pcre2_compile((PCRE2_SPTR)coder->rule->word, PCRE2_ZERO_TERMINATED,
                                PCRE2_UTF | PCRE2_UCP, &error, &offset, NULL);
    if (!coder->word) return complain("out of memory, or PCRE2 lacks Unicode");
    assign_symbols(coder);
    return load_dictionary(coder->file, "tokenizer.ggml.merges", &coder->merges);
}

static bool load_start_token(tokenizer *coder) {
    bool by_default = !coder->rule || coder->rule->adds_start;
    coder->start_token = -1;
    if (number_or(coder->file, "tokenizer.ggml.add_bos_token", by_default) == 0) return true;
    double token = number_or(coder->file, "tokenizer.ggml.bos_token_id", 1);
    if (!(token >= 0 && token < (double)coder->vocabulary.count))
        return complain("tokenizer.ggml.bos_token_id is no token");
    coder->start_token = (int)token;
    return true;
}

static bool load(tokenizer *coder) {
    const char *kind = text_or(coder->file, "tokenizer.ggml.model", "not given");
    bool has_byte_pairs = strcmp(kind, "gpt2") == 0;
    if (!has_byte_pairs && strcmp(kind, "llama") != 0)
        return complain("tokenizer.ggml.model is %s; expected llama or gpt2", kind);
    if (!load_dictionary(coder->file, "tokenizer.ggml.tokens", &coder->vocabulary)) return false;
    if (has_byte_pairs && !load_byte_pairs(coder)) return false;
    find_specials(coder);
    coder->adds_space = number_or(coder->file, "tokenizer.ggml.add_space_prefix", 1) != 0;
    return load_start_token(coder);
}

tokenizer *tokenizer_load(const wf_weights *file) {
    tokenizer *coder = allocate(1, sizeof *coder);
    coder->file = file;
    if (load(coder)) return coder;
    tokenizer_release(coder);
    return NULL;
}

void tokenizer_release(tokenizer *coder) {
    if (!coder) return;
    pcre2_code_free(coder->word);
    free(coder->vocabulary.entries);
    free(coder->merges.entries);
    free(coder->specials.entries);
    free(coder);
}

/* ---- Text to tokens ---- */

typedef struct {
    const char *text;
    size_t size;
    double cost; /* of joining the next piece: the lowest is joined first, and infinity never */
} piece;

typedef struct {
    const tokenizer *coder;
    char *word, *pair; /* these four have room for the whole text */
    piece *pieces;
    int32_t *tokens;
    int count;
} encoding;

static double cost_of_joining(const encoding *job, piece left, piece right) {
    const tokenizer *coder = job->coder;
    if (!coder->rule) {
        int token = look_up(coder->vocabulary, left.text, left.size + right.size);
        if (token < 0) return INFINITY;
        return -wf_weights_number(coder->file, "tokenizer.ggml.scores", token);
    }
    char *space = mempcpy(job->pair, left.text, left.size);
    *space = ' ';
    memcpy(space + 1, right.text, right.size);
    int rank = look_up(coder->merges, job->pair, left.size + 1 + right.size);
    return rank < 0 ? INFINITY : (double)rank;
}

/* Leaves the word's pieces in `job->pieces`, and returns how many there are. */
static size_t join_pieces(const encoding *job, size_t size) {
    piece *pieces = job->pieces;
    size_t count = 0;
    for (size_t i = 0; i < size; i++) {
        bool continues_character = i && (job->word[i] & 0xC0) == 0x80;
        if (!continues_character) pieces[count++] = (piece){job->word + i, 0, INFINITY};
        pieces[count - 1].size++;
    }
    for (size_t i = 0; i + 1 < count; i++)
        pieces[i].cost = cost_of_joining(job, pieces[i], pieces[i + 1]);
    while (count > 1) {
        size_t best = 0;
        for (size_t i = 1; i + 1 < count; i++)
            if (pieces[i].cost < pieces[best].cost) best = i;
        piece *joined = &pieces[best];
        if (!(joined->cost < INFINITY)) break;
        joined->size += joined[1].size;
        count--;
        memmove(joined + 1, joined + 2, (count - best - 1) * sizeof *joined);
        if (best > 0) joined[-1].cost = cost_of_joining(job, joined[-1], *joined);
        if (best + 1 < count) joined->cost = cost_of_joining(job, *joined, joined[1]);
    }
    return count;
}

static bool append_token(encoding *job, const char *text, size_t size) {
    int token = look_up(job->coder->vocabulary, text, size);
    if (token >= 0) job->tokens[job->count++] = token;
    return token >= 0;
}

static bool append_bytes(encoding *job, piece part) {
    for (size_t i = 0; i < part.size; i++) {
        char name[8];
        snprintf(name, sizeof name, "<0x%02X>", (unsigned char)part.text[i]);
        if (!append_token(job, name, strlen(name)))
            return complain("the vocabulary cannot spell \"%.*s\"", (int)part.size, part.text);
    }
    return true;
}

static bool encode_word(encoding *job, size_t size) {
    const word_rule *rule = job->coder->rule;
    if (rule && rule->takes_whole_words && append_token(job, job->word, size)) return true;
    size_t count = join_pieces(job, size);
    for (size_t i = 0; i < count; i++) {
        piece part = job->pieces[i];
        if (!append_token(job, part.text, part.size) && !append_bytes(job, part)) return false;
    }
    return true;
}

static bool encode_sentence(encoding *job, const char *text, size_t size) {
    char *end = job->word;
    if (job->coder->adds_space) end = stpcpy(end, SPACE_MARK);
    for (size_t i = 0; i < size; i++) {
        if (text[i] == ' ')
            end = stpcpy(end, SPACE_MARK);
        else
            *end++ = text[i];
    }
    return encode_word(job, (size_t)(end - job->word));
}

static bool encode_words(encoding *job, const char *text, size_t size) {
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    bool fine = match || complain("out of memory");
    for (size_t start = 0; fine && start < size;) {
        uint32_t flags = start ? PCRE2_ANCHORED | PCRE2_NO_UTF_CHECK : PCRE2_ANCHORED;
        if (pcre2_match(job->coder->word, (PCRE2_SPTR)text, size, start, flags, match, NULL) <= 0) {
            fine = complain("the prompt is not UTF-8");
            break;
        }
        char *end = job->word;
        for (; start < pcre2_get_ovector_pointer(match)[1]; start++)
            end = stpcpy(end, job->coder->symbols[(unsigned char)text[start]]);
        fine = encode_word(job, (size_t)(end - job->word));
    }
    pcre2_match_data_free(match);
    return fine;
}

/* The longest special token that the text starts with, or NULL. */
static const entry *special_at(const tokenizer *coder, const char *text) {
    for (size_t i = coder->specials.count; i-- > 0;) {
        const entry *special = &coder->specials.entries[i];
        if (strnlen(text, special->size) == special->size &&
            memcmp(text, special->text, special->size) == 0)
            return special;
    }
    return NULL;
}

static bool encode(encoding *job, const char *text) {
    const tokenizer *coder = job->coder;
    const entry *first = special_at(coder, text);
    bool has_start = first && first->number == coder->start_token;
    if (coder->start_token >= 0 && !has_start) job->tokens[job->count++] = coder->start_token;
    while (*text) {
        const entry *special = special_at(coder, text);
        if (special) {
            job->tokens[job->count++] = special->number;
            text += special->size;
            continue;
        }
        size_t size = 1;
        while (text[size] && !special_at(coder, text + size)) size++;
        bool fine = coder->rule ? encode_words(job, text, size) : encode_sentence(job, text, size);
        if (!fine) return false;
        text += size;
    }
    return true;
}

int32_t *tokenizer_encode(const tokenizer *coder, const char *text, int *count) {
    size_t room = 2 * MARK_BYTES * (strlen(text) + 1); /* a byte may be a mark, and gain another */
    encoding job = {coder,
                    allocate(room, 1),
                    allocate(room, 1),
                    allocate(room, sizeof(piece)),
                    allocate(room, sizeof(int32_t)),
                    0};
    bool fine = encode(&job, text);
    free(job.word);
    free(job.pair);
    free(job.pieces);
    *count = job.count;
    if (fine) return job.tokens;
    free(job.tokens);
    return NULL;
}

/* ---- Tokens to text ---- */

/* No symbol begins inside another, so trying every position finds each once. */
static void write_symbols(const tokenizer *coder, const char *text, FILE *out) {
    for (; *text; text++)
        for (int byte = 0; byte < 256; byte++)
            if (strncmp(text, coder->symbols[byte], strlen(coder->symbols[byte])) == 0)
                fputc(byte, out);
}

static void write_with_spaces(const char *text, FILE *out) {
    for (const char *mark; (mark = strstr(text, SPACE_MARK)); text = mark + MARK_BYTES)
        fprintf(out, "%.*s ", (int)(mark - text), text);
    fputs(text, out);
}

void tokenizer_write(const tokenizer *coder, int32_t token, FILE *out) {
    const char *text = wf_weights_text(coder->file, "tokenizer.ggml.tokens", token, NULL);
    if (!text || has_type(coder, token, CONTROL)) return;
    if (has_type(coder, token, BYTE) && strncmp(text, "<0x", 3) == 0)
        fputc((int)strtol(text + 3, NULL, 16), out);
    else if (coder->rule && !has_type(coder, token, USER_DEFINED))
        write_symbols(coder, text, out);
    else
        write_with_spaces(text, out);
}

bool tokenizer_is_end(const tokenizer *coder, int32_t token) {
    return token == number_or(coder->file, "tokenizer.ggml.eos_token_id", -1) ||
           token == number_or(coder->file, "tokenizer.ggml.eot_token_id", -1);
}
