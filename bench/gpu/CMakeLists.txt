# The check of a real GPU. It is made of tests that need no Criterion, and of an example.
file(GLOB generator CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/random/*.c)
list(FILTER generator EXCLUDE REGEX /main.c$)
add_library(gpu_cases OBJECT ${generator} ../../tests/cuda/cases.c ../../tests/cuda/graph_cases.c
                             ../../tests/cuda/loop_cases.c ../../tests/cuda/attention_cases.c
                             ../../tests/cuda/product_cases.c
                             ../../tests/runtime/sharded/collective_cases.c)
target_link_libraries(gpu_cases PUBLIC weft_internal)

add_executable(gpu_check check.c ../../examples/placement.c)
set_source_files_properties(../../examples/placement.c PROPERTIES
                            COMPILE_DEFINITIONS main=placement_example)
target_link_libraries(gpu_check PRIVATE gpu_cases)
set_target_properties(gpu_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Counts and bounds, from the stand-in.
add_executable(gpu_counts counts.c bound.c)
find_program(WEFT_PTXAS ptxas PATHS $ENV{CUDA_HOME} /usr/local/cuda PATH_SUFFIXES bin)
target_compile_definitions(gpu_counts PRIVATE WEFT_PTXAS="${WEFT_PTXAS}")
target_link_libraries(gpu_counts PRIVATE gpu_cases standin_cuda)
set_target_properties(gpu_counts PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
