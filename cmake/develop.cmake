# The tests, examples and benchmarks. A folder with a CMakeLists.txt of its own says how it is built.
# Any other folder of tests/ is one Criterion executable, test_FOLDER, and any other C file of
# examples/, bench/ or tools/ is one program.

# These are many programs, and gold links one five times as fast as the default linker does.
include(CheckLinkerFlag)
check_linker_flag(C -fuse-ld=gold WEFT_HAS_GOLD)
if(WEFT_HAS_GOLD)
  add_link_options(-fuse-ld=gold)
endif()

# Tests keep out of the user's cache and GPUs, and any finding of a sanitizer fails them.
function(weft_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  # Checking strstr makes a library of Criterion's an eighth of each test's time.
  set(environment XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/tests/cache CUDA_VISIBLE_DEVICES=
                  ASAN_OPTIONS=abort_on_error=1:intercept_strstr=0
                  UBSAN_OPTIONS=abort_on_error=1:print_stacktrace=1
                  TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600
                       SKIP_RETURN_CODE 77)
endfunction()

# In place of a test that this machine or this build cannot run, so that ctest lists it.
function(weft_skip_test name reason)
  weft_add_test(${name} sh -c "echo 'skipped: ${reason}' && exit 77")
endfunction()

function(weft_add_criterion_test name)
  add_executable(test_${name} ${ARGN})
  target_link_libraries(test_${name} PRIVATE weft_internal ${WEFT_CRITERION})
  # Criterion finds tests in sections that nothing refers to.
  target_link_options(test_${name} PRIVATE LINKER:--no-gc-sections)
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_compile_definitions(test_${name} PRIVATE WEFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                  WEFT_BINARY_DIR="${PROJECT_BINARY_DIR}")
  weft_add_test(${name} test_${name})
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "Tested: 0 ")
endfunction()

# build/FOLDER/NAME from FOLDER/NAME.c, as the target FOLDER_NAME. Sets `programs` to the targets.
function(weft_add_programs folder library)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.c)
  set(targets)
  foreach(file ${files})
    cmake_path(GET file STEM name)
    string(MAKE_C_IDENTIFIER ${folder}_${name} target)
    add_executable(${target} ${file})
    target_link_libraries(${target} PRIVATE ${library} ${system_libraries})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name}
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
    list(APPEND targets ${target})
  endforeach()
  set(programs ${targets} PARENT_SCOPE)
endfunction()

if(NOT WEFT_SANITIZE) # whose timings would mean nothing
  weft_add_programs(bench weft_internal)
endif()
weft_add_programs(tools weft_shared)
weft_add_programs(examples weft_shared)
foreach(example ${programs})
  weft_add_test(${example} ${example})
endforeach()

file(GLOB own_lists CONFIGURE_DEPENDS bench/*/CMakeLists.txt)
foreach(list ${own_lists})
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
add_subdirectory(examples/llama examples/llama.dir) # the program takes the folder's own name

find_library(WEFT_CRITERION criterion)
if(NOT WEFT_CRITERION)
  message(STATUS "No Criterion was found (libcriterion-dev): the tests will not be built")
  weft_skip_test(criterion "libcriterion-dev is not installed")
  return()
endif()

file(GLOB test_folders CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/tests tests/*)
foreach(folder ${test_folders})
  file(GLOB_RECURSE files CONFIGURE_DEPENDS tests/${folder}/*.c tests/${folder}/CMakeLists.txt)
  if(EXISTS ${PROJECT_SOURCE_DIR}/tests/${folder}/CMakeLists.txt)
    add_subdirectory(tests/${folder})
  elseif(files)
    weft_add_criterion_test(${folder} ${files})
  endif()
endforeach()
