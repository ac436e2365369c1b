/* All of Weft's API. */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include "weft/array.h"
#include "weft/base.h"
#include "weft/benchmark.h"
#include "weft/call.h"
#include "weft/checkpoint.h"
#include "weft/cluster.h"
#include "weft/context.h"
#include "weft/control.h"
#include "weft/event.h"
#include "weft/executable.h"
#include "weft/exported.h"
#include "weft/jit.h"
#include "weft/linalg.h"
#include "weft/mesh.h"
#include "weft/npy.h"
#include "weft/ops.h"
#include "weft/parallel.h"
#include "weft/random.h"
#include "weft/trace.h"
#include "weft/transform.h"
#include "weft/weights.h"

/* Last, as its macros have the names of the functions above. */
#include "weft/locations.h"

#endif
