/* The kernels that steer graphs, in PTX. */
#include "runtime/cuda/control_kernels.h"

/* The driver supplies cudaGraphSetConditional when it loads a module, with no linking. These are
 * apart from programs' modules, so that a driver that lacks it refuses nothing else. */
#define SETTER(name, type)                                                                    \
    ".visible .entry " name "(.param .u64 condition, .param .u64 from, .param .u32 last) {\n" \
    "  .reg .b64 %condition, %from;\n"                                                        \
    "  .reg .b32 %value, %last;\n"                                                            \
    "  ld.param.u64 %condition, [condition];\n"                                               \
    "  ld.param.u64 %from, [from];\n"                                                         \
    "  ld.param.u32 %last, [last];\n"                                                         \
    "  cvta.to.global.u64 %from, %from;\n"                                                    \
    "  ld.global." type " %value, [%from];\n"                                                 \
    "  min.u32 %value, %value, %last;\n"                                                      \
    "  call.uni cudaGraphSetConditional, (%condition, %value);\n"                             \
    "  ret;\n"                                                                                \
    "}\n"

// clang-format off
const char control_kernels[] =
    ".version 7.0\n"
    ".target sm_75\n"
    ".address_size 64\n"
    ".extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);\n"
    SETTER("set_from_bool", "u8")
    SETTER("set_from_index", "u32")
    ".visible .entry exchange(.param .u64 first, .param .u64 second, .param .u64 bytes) {\n"
    "  .reg .pred %is_past;\n"
    "  .reg .b32 %block, %threads, %thread;\n"
    "  .reg .b64 %first, %second, %bytes, %at, %a, %b;\n"
    "  ld.param.u64 %first, [first];\n"
    "  ld.param.u64 %second, [second];\n"
    "  ld.param.u64 %bytes, [bytes];\n"
    "  mov.u32 %block, %ctaid.x;\n"
    "  mov.u32 %threads, %ntid.x;\n"
    "  mov.u32 %thread, %tid.x;\n"
    "  cvt.u64.u32 %at, %thread;\n"
    "  mad.wide.u32 %at, %block, %threads, %at;\n"
    "  shl.b64 %at, %at, 3;\n"
    "  setp.ge.u64 %is_past, %at, %bytes;\n"
    "  @%is_past ret;\n"
    "  cvta.to.global.u64 %first, %first;\n"
    "  cvta.to.global.u64 %second, %second;\n"
    "  add.u64 %first, %first, %at;\n"
    "  add.u64 %second, %second, %at;\n"
    "  ld.global.u64 %a, [%first];\n"
    "  ld.global.u64 %b, [%second];\n"
    "  st.global.u64 [%first], %b;\n"
    "  st.global.u64 [%second], %a;\n"
    "  ret;\n"
    "}\n";
// clang-format on
