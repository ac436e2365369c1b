set(toolkit $ENV{CUDA_HOME} /usr/local/cuda)
find_program(WEFT_PTXAS ptxas PATHS ${toolkit} PATH_SUFFIXES bin)
find_program(WEFT_NVDISASM nvdisasm PATHS ${toolkit} PATH_SUFFIXES bin)
find_path(WEFT_CUDA_HEADERS cuda.h HINTS ${toolkit} PATH_SUFFIXES include)

weft_add_criterion_test(cuda assembly.c calls.c collectives.c devices.c graphs.c host.c launches.c
                        ../runtime/call_cases.c ../runtime/helpers.c spectral.c loops.c products.c
                        ../runtime/matrices.c ../runtime/spectral_cases.c factor.c
                        ../runtime/factor_cases.c ../runtime/sharded/overlap_cases.c attention.c)
target_link_libraries(test_cuda PRIVATE gpu_cases standin_cuda standin_cublas standin_cublas12
                                        standin_nccl)
target_link_options(test_cuda PRIVATE LINKER:--no-as-needed)
target_compile_definitions(test_cuda PRIVATE WEFT_PTXAS="${WEFT_PTXAS}"
                                             WEFT_NVDISASM="${WEFT_NVDISASM}")

if(WEFT_CUDA_HEADERS)
  file(STRINGS ${WEFT_CUDA_HEADERS}/cuda.h has_switches REGEX CU_GRAPH_COND_TYPE_SWITCH)
endif()
if(has_switches)
  add_executable(cuda_declarations declarations.c)
  target_include_directories(cuda_declarations PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(cuda_declarations SYSTEM PRIVATE ${WEFT_CUDA_HEADERS})
  weft_add_test(cuda_declarations cuda_declarations)
else()
  weft_skip_test(cuda_declarations "cuda.h of CUDA 12.8 or later is not installed")
endif()

# A test of that executable on the stand-in driver, with a list of VARIABLE=VALUE.
function(on_standin name variables target)
  weft_add_test(cuda_${name} env -u CUDA_VISIBLE_DEVICES WEFT_BACKEND=cuda
                LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/standin ${variables}
                $<TARGET_FILE:${target}> ${ARGN})
endfunction()

on_standin(check STANDIN_DEVICES=4 gpu_check --quick)
on_standin(kernels_sm_75 "STANDIN_CAPABILITY=75;STANDIN_ORDER=reverse" gpu_check kernels)
on_standin(random STANDIN_CAPABILITY=90 random_programs backend --count 40)
on_standin(random_launched WEFT_CUDA_PERSISTENT=off random_programs backend --seed 81 --count 15)
on_standin(random_reversed STANDIN_ORDER=reverse random_programs backend --seed 41 --count 40)
on_standin(random_sharded STANDIN_DEVICES=12 random_programs sharded --count 15)
on_standin(random_placed STANDIN_DEVICES=1 random_programs placed --count 10)
on_standin(random_placed_sharded STANDIN_DEVICES=12 random_programs placed_sharded --count 4)
on_standin(imported STANDIN_CAPABILITY=80 random_programs backend --count 2 --no-shrink
           --file ${PROJECT_SOURCE_DIR}/tests/fuzz/seeds/program/imported.mlir)
on_standin(widening STANDIN_CAPABILITY=80 random_programs backend --count 1 --no-shrink --file
           ${PROJECT_SOURCE_DIR}/tests/random/regressions/widening_of_eight_loaded_floats.mlir)

# A fused bf16 product has no spill, no conflict over 2-way, and a bound of 60% of the peak or more.
if(WEFT_PTXAS AND NOT WEFT_SANITIZE)
  weft_add_test(cuda_counts env -u CUDA_VISIBLE_DEVICES $<TARGET_FILE:gpu_counts> "bf16 gelu layer")
  set_tests_properties(cuda_counts PROPERTIES PASS_REGULAR_EXPRESSION
                       "weft_contract_0 [ 0-9]* 0 +[0-9]+ +[0-9]+% +[0-9]+% +[12] .* [6-9][0-9]%\n")
else()
  weft_skip_test(cuda_counts "it needs ptxas, and a build without sanitizers")
endif()
