/* Our declarations of the PJRT C API against the published headers. What differs does not compile.
 */
#if __has_include(<xla/pjrt/c/pjrt_c_api.h>)
#include "pjrt/abi/abi.h"

#include <xla/pjrt/c/pjrt_c_api.h>
#include <xla/pjrt/c/pjrt_c_api_layouts_extension.h>
#include <xla/pjrt/c/pjrt_c_api_shardings_extension.h>

#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #theirs);
#define SAME_PLACE(ours, our_field, theirs, their_field)           \
    SAME(offsetof(ours, our_field), offsetof(theirs, their_field)) \
    SAME(sizeof(__typeof__(((ours *)0)->our_field)), sizeof(__typeof__(((theirs *)0)->their_field)))
#define SAME_FIELD(ours, theirs, field) SAME_PLACE(ours, field, theirs, field)

#define FIELD(type, name) SAME_FIELD(our_args, their_args, name)
#define ABSENT(name) SAME_PLACE(our_table, name, their_table, PJRT_##name)
#define PROCEDURE(name, fields) CALL(name, fields)
#define CALL(name, fields)                           \
    {                                                \
        typedef name##_args our_args;                \
        typedef PJRT_##name##_Args their_args;       \
        ABSENT(name) FIELD(, extension_start) fields \
    }

#define TYPE(name, number, weft_name) SAME(number, PJRT_Buffer_Type_##name)
#include "pjrt/abi/types.def"

SAME(ABI_MAJOR_VERSION, PJRT_API_MAJOR)
SAME(CODE_INVALID_ARGUMENT, PJRT_Error_Code_INVALID_ARGUMENT)
SAME(CODE_RESOURCE_EXHAUSTED, PJRT_Error_Code_RESOURCE_EXHAUSTED)
SAME(CODE_UNIMPLEMENTED, PJRT_Error_Code_UNIMPLEMENTED)
SAME(CODE_INTERNAL, PJRT_Error_Code_INTERNAL)
SAME(CODE_UNAVAILABLE, PJRT_Error_Code_UNAVAILABLE)
SAME(HOST_IMMUTABLE_ZERO_COPY, PJRT_HostBufferSemantics_kImmutableZeroCopy)
SAME(HOST_MUTABLE_ZERO_COPY, PJRT_HostBufferSemantics_kMutableZeroCopy)
SAME(EXTENSION_LAYOUTS, PJRT_Extension_Type_Layouts)
SAME(EXTENSION_SHARDINGS, PJRT_Extension_Type_Shardings)
SAME(VALUE_STRING, PJRT_NamedValue_kString)
SAME(VALUE_INT64, PJRT_NamedValue_kInt64)
SAME(VALUE_INT64_LIST, PJRT_NamedValue_kInt64List)
SAME(VALUE_FLOAT, PJRT_NamedValue_kFloat)
SAME(LAYOUT_STRIDES, PJRT_Buffer_MemoryLayout_Type_Strides)
SAME(sizeof(pjrt_named_value), sizeof(PJRT_NamedValue))
SAME_FIELD(pjrt_extension, PJRT_Extension_Base, type)
SAME_FIELD(pjrt_extension, PJRT_Extension_Base, next)
SAME_FIELD(pjrt_named_value, PJRT_NamedValue, type)
SAME_FIELD(pjrt_named_value, PJRT_NamedValue, float_value)
SAME_FIELD(pjrt_named_value, PJRT_NamedValue, value_size)
SAME_FIELD(pjrt_program, PJRT_Program, code_size)
SAME_FIELD(pjrt_program, PJRT_Program, format_size)
SAME_FIELD(pjrt_layout, PJRT_Buffer_MemoryLayout, tiled.minor_to_major)
SAME_FIELD(pjrt_layout, PJRT_Buffer_MemoryLayout, tiled.num_tiles)
SAME_FIELD(pjrt_layout, PJRT_Buffer_MemoryLayout, strides.byte_strides)
SAME_FIELD(pjrt_layout, PJRT_Buffer_MemoryLayout, type)
SAME_FIELD(pjrt_logical_id, PJRT_LogicalDeviceIds, partition)
SAME_FIELD(pjrt_execute_options, PJRT_ExecuteOptions, non_donatable_input_indices)
SAME_FIELD(pjrt_execute_options, PJRT_ExecuteOptions, num_non_donatable_input_indices)
SAME_FIELD(pjrt_get_args, PJRT_KeyValueGetCallback_Args, timeout_in_ms)
SAME_FIELD(pjrt_get_args, PJRT_KeyValueGetCallback_Args, value_deleter_callback)
SAME_FIELD(pjrt_put_args, PJRT_KeyValuePutCallback_Args, value)
SAME_FIELD(pjrt_put_args, PJRT_KeyValuePutCallback_Args, user_arg)
SAME_FIELD(pjrt_api, PJRT_Api, pjrt_api_version.minor_version)

int main(void) {
    {
        typedef pjrt_api our_table;
        typedef PJRT_Api their_table;
#include "pjrt/abi/calls.def"
    }
    {
        typedef pjrt_layouts_extension our_table;
        typedef PJRT_Layouts_Extension their_table;
#include "pjrt/abi/layouts.def"
    }
    {
        typedef pjrt_shardings_extension our_table;
        typedef PJRT_Shardings_Extension their_table;
#include "pjrt/abi/shardings.def"
    }
    return 0;
}
#endif
