/* A lowered module, fused. Some values are stored in memory, and all others are computed again
 * wherever they are used. A stage is one loop nest that computes stored values. A launch is a run
 * of stages that share their outer loops, and so can take a block of rows at a time. */
#ifndef WEFT_CODEGEN_FUSE_FUSION_H
#define WEFT_CODEGEN_FUSE_FUSION_H

#include "codegen/element/affine.h"
#include "ir/ir.h"

typedef struct stage stage;
typedef struct launch launch;
typedef LIST(const ir_value *) value_list;
typedef LIST(launch *) launch_list;

/* One load or store of a stored value. */
typedef struct {
    const ir_value *value;
    affine offset;
    const ir_value *layout; /* the outermost layout op on the way to it, or NULL */
    bool writes;
} memory_access;

typedef LIST(memory_access) access_list;

/* How a value is wanted by the stages that use it. Each is stronger than those before it. */
typedef enum {
    WANTED_ONCE,     /* each element is, so it is never stored */
    WANTED_UNROLLED, /* once, by a loop unrolled so far that its broadcasts are computed once too */
    WANTED_OUTSIDE,  /* by a broadcast along inner dimensions, out of whose loop it is lifted */
    WANTED_SHARED,   /* by several stages, or at several indices */
    WANTED_REPEATED, /* by any other broadcast */
    WANTED_DIRECT,   /* many times, so it must be a load, through layout ops and conversions */
    WANTED_STORED,
} demand;

/* What a stage touches, as a function of its position in the domain. */
typedef struct {
    index_space *space;
    affine *index;     /* an atom for each dimension of the domain */
    affine position;   /* their row-major offset */
    int counter_count; /* those, and any of inner loops */
    access_list accesses;
    affine_list emitted, borders; /* as in an index_space */
    /* The loops that may be cut into rows, outermost first. */
    int row_rank;
    int64_t *row_sizes;
    affine *row_index;
} access_analysis;

typedef enum {
    STAGE_LOOPS,        /* maps and reductions, or else one dynamic_update_slice */
    STAGE_KERNEL_OP,    /* an op with a kernel of its own, and any maps of its results */
    STAGE_SCALAR_WHILE, /* a whole loop of small values */
    STAGE_STEP,         /* no code: the runtime does it */
} stage_kind;

struct stage {
    stage_kind kind;
    const ir_node *node;        /* NULL where there are only maps and reductions */
    const kernel_op *kernel_op; /* the target's entry for that node, or NULL */
    ir_ints domain;
    uint32_t reduced; /* a bit for each dimension of the domain that is reduced or scanned */
    value_list maps;  /* each has one element for each point of the domain */
    LIST(const ir_node *) reductions;
    value_list inputs, outputs; /* in memory; inputs include what a node's regions capture */
    /* An output of each stage that reads what this one overwrites, and so must not move past it. */
    value_list comes_after;
    int cost;                  /* vector instructions for one point, roughly */
    access_analysis *analysis; /* NULL where its accesses are not known */
    launch_list *bodies;       /* of a step: one for each region of a while or a case */
    launch *launch;
    int position;    /* orders the stages while they form */
    bool is_read;    /* by a stage formed so far, so that it cannot move later */
    bool frees_many; /* as one of its outputs does; it must not move later either */
};

/* A collective that other work hides is listed twice. */
typedef enum { LAUNCH_WHOLE, LAUNCH_START, LAUNCH_WAIT } launch_part;

struct launch {
    launch_part part;
    int left_running; /* by a wait */
    LIST(stage *) stages;
    int64_t rows; /* that all of several stages share; 0 for one stage */
    int position; /* as in a stage */
    bool is_read;
};

/* What fusion has decided about a value. */
typedef struct {
    int uses;
    bool stored;
    bool on_host;         /* if it is stored, then in the host's memory, and not the target's own */
    bool frees_many;      /* it is stored, and not put off, so that what it is made of can go */
    bool in_block;        /* only its own launch reads it, a block of rows at a time */
    stage *producer;      /* of a stored value; NULL for a parameter or a constant */
    bool is_read;         /* outside its producer */
    bool is_result;       /* of a region */
    const stage *seen_by; /* the last whose inputs were sought through it */
} value_facts;

typedef struct {
    arena *memory;
    const ir_module *module;
    const codegen_target *target;
    value_facts *facts;               /* by value id */
    const struct extent_set *extents; /* by value id; NULL unless the module is padded */
    launch_list main;
    index_space *analysis_space; /* all analyses share it, so that like stages add little to it */
} fusion;

fusion *fuse(const ir_module *module, const codegen_target *target);
void fusion_print(text *out, const fusion *fused);

/* The value whose memory this one shares: reshapes and barriers move nothing. */
const ir_value *stored_origin(const ir_value *value);

/* Whether result `index` of a stage's node starts as operand `index`, and is updated in place. */
bool updates_in_place(const stage *s, int index);

/* Whether it touches about one element of each array at each point. */
bool stage_is_light(const stage *s);

/* Such a stage joins no earlier one, which would bring an offloaded value back too soon. */
bool reads_host_memory(const fusion *fused, const stage *s);

int64_t stage_output_bytes(const stage *s);

/* The node that gives the stage its name. */
const ir_node *stage_main_node(const stage *s);
const char *stage_name(const stage *s);

static inline int64_t stage_points(const stage *s) {
    return ir_elements(ir_tensor(WF_U8, s->domain));
}

/* The most rows that a stage can be cut into for a launch. */
int64_t stage_rows(const stage *s);

/* Whether each access by the stage to `value` is at the stage's own position in its domain. */
bool accesses_in_step(const stage *s, const ir_value *value);

/* Whether, with the stage and the value both cut into `rows`, a row touches only its own. */
bool accesses_own_rows(const stage *s, const ir_value *value, int64_t rows);

/* The largest state that a scalar while keeps in registers, however little of it a trip uses. */
enum { MOST_SCALAR_ELEMENTS = 16 };

/* Whether a scalar while updates its state `index` in place. */
bool is_state_in_memory(const ir_node *loop, int index);

int value_list_find(value_list list, const ir_value *value); /* its position, or -1 */

#endif
