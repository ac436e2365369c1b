/* An exported program has no tracer, so each case of its sizes is traced now. That assumes nothing
 * of how the function depends on them. */
#include "runtime/files/sized.h"

#include "ir/passes.h"
#include "program/sizing.h"
#include "runtime/jit/pipeline.h"
#include "support/integer.h"
#include "support/stack.h"

enum { MOST_SIZES = 4, MOST_CASES = 1 << 16, MOST_VARIANTS = 32 };

typedef struct {
    int64_t at[MOST_SIZES];
} size_values;

typedef struct {
    arena *memory;
    signature key;
    int size_count;
    size_values bounds;
    int *size_of_bound; /* for each of the jit's bounds */
    table references;   /* traces, by their sizes */
    size_family *family;
    int variants;
    const char *why_exact; /* the latest reason that a size could not be left to vary */
} survey;

/* Axes share a size if the text says so, or if the given arguments and the bounds agree. */
static void find_sizes(survey *s, bool has_arguments) {
    const wf_jit *jit = s->key.jit;
    int64_t marks[MOST_SIZES];
    s->size_of_bound = NEW_ARRAY(s->memory, int, jit->bounds.count);
    EACH (i, jit->bounds) {
        ir_free_size own = jit->bounds.at[i];
        int axis = signature_bounded_axis(&s->key, own), size = 0;
        int64_t mark = has_arguments ? s->key.in[own.argument]->dims[axis] : own.name;
        EACH (j, jit->bounds) { /* a size may have been given several */
            ir_free_size other = jit->bounds.at[j];
            bool is_same_axis =
                other.argument == own.argument && signature_bounded_axis(&s->key, other) == axis;
            if (is_same_axis || (!has_arguments && other.name == own.name))
                own.bound = min_i64(own.bound, other.bound);
        }
        while (size < s->size_count && (marks[size] != mark || s->bounds.at[size] != own.bound))
            size++;
        if (size == MOST_SIZES)
            error_raise(WF_ERROR_LIMIT, "%s has over %d sizes that vary, the limit for an export",
                        jit->name, MOST_SIZES);
        marks[size] = mark;
        s->bounds.at[size] = own.bound;
        s->size_of_bound[i] = size;
        s->size_count += size == s->size_count;
    }
}

static signature key_at(const survey *s, arena *memory, size_values sizes) {
    const wf_jit *jit = s->key.jit;
    int64_t *lengths = NEW_ARRAY(memory, int64_t, jit->bounds.count);
    EACH (i, jit->bounds) lengths[i] = sizes.at[s->size_of_bound[i]];
    signature key = s->key;
    key.in = signature_resized_arguments(memory, &s->key, lengths);
    return key;
}

typedef struct {
    const survey *of;
    arena *memory;
    size_values sizes;
    ir_module *module;
} trace_job;

static void canonicalize(void *data) {
    trace_job *job = data;
    job->module = ir_canonicalize(job->module);
}

static void trace(void *data) {
    trace_job *job = data;
    signature key = key_at(job->of, job->memory, job->sizes);
    job->module = pipeline_source(job->memory, &key);
    stack_call(STACK_FOR_PASSES, canonicalize, job);
}

/* NULL, with the error set, if the function does not take those sizes. */
static const ir_module *trace_at(const survey *s, arena *memory, size_values sizes) {
    trace_job job = {s, memory, sizes, NULL};
    wf_status status = error_try(trace, &job);
    if (status == WF_ERROR_MEMORY) error_raise_last();
    return status ? NULL : job.module;
}

/* The trace with the sizes in `fixed` as they are, and the others at their bounds less `below`. */
static const ir_module *reference(survey *s, size_values sizes, unsigned fixed, int64_t below) {
    for (int i = 0; i < s->size_count; i++)
        if (!(fixed >> i & 1)) sizes.at[i] = max_i64(s->bounds.at[i] - below, 1);
    const ir_module **known = table_find(&s->references, &sizes, sizeof sizes);
    if (known) return *known;
    known = NEW(s->memory, const ir_module *);
    *known = trace_at(s, s->memory, sizes);
    *table_slot(&s->references, &sizes, sizeof sizes) = (void *)known;
    return *known;
}

typedef struct {
    size_family *family;
    int64_t index;
    const ir_module *traces[TRACE_COUNT];
    bool is_new;
} padding_job;

static void pad_and_add(void *data) {
    padding_job *job = data;
    padded_module made = ir_pad_to_bounds(job->traces);
    job->is_new = family_add(job->family, job->index, job->traces[TRACE_EXACT], made);
}

/* Whether the case can be padded with only the sizes outside `fixed` left to vary. */
static bool try_padding(survey *s, padding_job *job, size_values sizes, unsigned fixed) {
    const ir_module *at_bound = job->traces[TRACE_EXACT], *near = NULL;
    if (fixed + 1 < 1U << s->size_count) {
        at_bound = reference(s, sizes, fixed, 0);
        near = reference(s, sizes, fixed, 1);
    }
    if (!at_bound) return false;
    job->traces[TRACE_AT_BOUND] = at_bound;
    job->traces[TRACE_NEAR_BOUND] = near ? near : at_bound;
    wf_status status = stack_try(STACK_FOR_PASSES, pad_and_add, job);
    if (status && status != WF_ERROR_UNSUPPORTED) error_raise_last();
    return !status;
}

/* As few sizes as will do are fixed. With all of them fixed, nothing is padded. */
static bool add_case(survey *s, int64_t index, size_values sizes, const ir_module *exact) {
    padding_job job = {s->family, index, {exact}, false};
    for (int fixed_count = 0; fixed_count <= s->size_count; fixed_count++)
        for (unsigned fixed = 0; fixed < 1U << s->size_count; fixed++) {
            if (__builtin_popcount(fixed) != fixed_count || !try_padding(s, &job, sizes, fixed))
                continue;
            if (job.is_new && fixed) s->why_exact = arena_format(s->memory, "%s", wf_last_error());
            return job.is_new;
        }
    error_raise_last();
}

static size_values sizes_of_case(ir_ints bounds, int64_t index) {
    size_values sizes = {{0}};
    for (int i = bounds.count - 1; i >= 0; index /= bounds.at[i--])
        sizes.at[i] = index % bounds.at[i] + 1;
    return sizes;
}

static int64_t case_count(ir_ints bounds) {
    int64_t count = 1;
    EACH (i, bounds) count = min_i64(count * bounds.at[i], MOST_CASES + 1);
    return count;
}

static void trace_cases(survey *s, ir_ints bounds) {
    const char *name = s->key.jit->name;
    int64_t count = case_count(bounds);
    if (count > MOST_CASES)
        error_raise(WF_ERROR_LIMIT,
                    "the bounds of %s allow over %d combinations of sizes, the limit for an export",
                    name, MOST_CASES);
    s->family = family_begin(s->memory, count);
    for (int64_t index = count - 1; index >= 0; index--) {
        arena *own = arena_child(s->memory);
        size_values sizes = sizes_of_case(bounds, index);
        const ir_module *exact = trace_at(s, own, sizes);
        if (!exact && index == count - 1) error_raise_last();
        if (!exact || !add_case(s, index, sizes, exact))
            arena_release(own);
        else if (++s->variants > MOST_VARIANTS)
            error_raise(WF_ERROR_LIMIT,
                        "%s needs over %d programs for its sizes, the limit for an export: %s",
                        name, MOST_VARIANTS, s->why_exact);
    }
}

typedef LIST(int64_t) number_list;

static void describe_padded(arena *memory, number_list *out, int port, ir_type type,
                            ir_ints sizes) {
    if (!sizes.count) return;
    int64_t own_count = out->at[SIZING_ARGUMENTS];
    PUSH(memory, *out, port);
    PUSH(memory, *out, dtype_size(type.dtype));
    PUSH(memory, *out, type.rank);
    EACH (d, sizes) PUSH(memory, *out, type.dims[d]);
    EACH (d, sizes) PUSH(memory, *out, sizes.at[d] < 0 ? -1 : sizes.at[d] - own_count);
    out->at[SIZING_PADDED_ARRAYS]++;
    out->at[SIZING_STAGING_BYTES] += round_up(ir_bytes(type), PROGRAM_ALIGNMENT);
}

static ir_ints write_sizing(arena *memory, const sized_program *sized) {
    const joined_family *family = &sized->family;
    const ir_module *module = family->module;
    ir_values arguments = ir_parameters(module->main), results = module->main->results;
    int64_t pointer_bytes = (arguments.count + results.count) * (int64_t)sizeof(void *);
    const int64_t head[SIZING_BOUNDS] = {[SIZING_SIZES] = sized->bounds.count,
                                         [SIZING_ARGUMENTS] = arguments.count - family->extra_count,
                                         [SIZING_EXTRAS] = family->extra_count,
                                         [SIZING_RESULTS] = results.count,
                                         [SIZING_STAGING_BYTES] =
                                             round_up(pointer_bytes, PROGRAM_ALIGNMENT)};
    number_list out = {0};
    for (int i = 0; i < SIZING_BOUNDS; i++) PUSH(memory, out, head[i]);
    EACH (i, sized->bounds) PUSH(memory, out, sized->bounds.at[i]);
    EACH (i, arguments)
        describe_padded(memory, &out, i, arguments.at[i]->type, module->arguments[i].sizes);
    EACH (i, results)
        describe_padded(memory, &out, arguments.count + i, results.at[i]->type,
                        module->results[i].sizes);
    for (int64_t i = 0; i < case_count(sized->bounds) * family->extra_count; i++)
        PUSH(memory, out, family->offsets[i] < 0 ? REFUSED_CASE : family->offsets[i]);
    return (ir_ints){out.count, out.at};
}

/* A text's arguments, with its bounded sizes at 1. */
static wf_array *const *declared_arguments(arena *memory, wf_jit *jit) {
    int64_t *ones = NEW_ARRAY(memory, int64_t, jit->bounds.count);
    EACH (i, jit->bounds) ones[i] = 1;
    signature declared = {.jit = jit, .in = jit->declared};
    return signature_resized_arguments(memory, &declared, ones);
}

typedef struct {
    size_family *family;
    joined_family *joined;
} joining_job;

static void join(void *data) {
    const joining_job *job = data;
    *job->joined = family_join(job->family);
}

sized_program trace_all_sizes(arena *memory, wf_jit *jit, wf_array *const *in, const void *statics,
                              size_t size) {
    survey s = {memory, .references.memory = memory, .why_exact = "its constants differ"};
    bool is_declared = !in && jit->symbolic;
    if (signature_make(&s.key, jit, is_declared ? declared_arguments(memory, jit) : in, statics,
                       size, false) ||
        signature_check_declared(&s.key))
        error_raise_last();
    find_sizes(&s, !is_declared);
    sized_program sized = {.key = key_at(&s, memory, s.bounds)};
    sized.bounds = (ir_ints){s.size_count, COPY_ARRAY(memory, int64_t, s.bounds.at, s.size_count)};
    saved_error earlier;
    error_save(&earlier);
    trace_cases(&s, sized.bounds);
    error_restore(&earlier);
    stack_call(STACK_FOR_PASSES, join, &(joining_job){s.family, &sized.family});
    sized.sizing = write_sizing(memory, &sized);
    return sized;
}

int size_held_by(const sized_program *sized, int extra) {
    const joined_family *family = &sized->family;
    EACH (i, sized->bounds) {
        bool is_equal = true;
        for (int64_t c = 0; c < case_count(sized->bounds) && is_equal; c++) {
            int64_t offset = family->offsets[c * family->extra_count + extra];
            is_equal = offset < 0 || *(const int32_t *)(family->values + offset) ==
                                         sizes_of_case(sized->bounds, c).at[i];
        }
        if (is_equal) return i;
    }
    return -1;
}
