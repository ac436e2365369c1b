cmake_minimum_required(VERSION 3.21)
project(weft VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Traces, shards and compiles array programs for CPUs and GPUs")
include(GNUInstallDirs)

option(WEFT_STATIC_LLVM "Link LLVM statically, so that running needs none installed" OFF)
option(WEFT_DEVELOP "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_WERROR "Make warnings errors" OFF)
set(WEFT_SANITIZE "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2)
endif()
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wvla -Wformat=2
                    -Wno-missing-field-initializers $<$<C_COMPILER_ID:Clang>:-Wno-enum-float-conversion>
                    $<$<BOOL:${WEFT_WERROR}>:-Werror>
                    -ffp-contract=off -fno-semantic-interposition -ffunction-sections)
add_compile_definitions(_GNU_SOURCE WEFT_VERSION="${PROJECT_VERSION}")
# The disk cache tells builds apart by their id.
add_link_options(LINKER:--build-id,--gc-sections,--as-needed)
if(WEFT_SANITIZE)
  # Clang's pointer-overflow check refuses NULL + 0, which is where an empty list ends. Its function
  # check reads the bytes before an entry point, which generated code may not have.
  add_compile_options(-fsanitize=${WEFT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
                      "$<$<C_COMPILER_ID:Clang>:-fno-sanitize=pointer-overflow,function>")
  add_link_options(-fsanitize=${WEFT_SANITIZE})
endif()

include(cmake/dependencies.cmake)
include(cmake/sealed_library.cmake)

# What runs a program. Of rt/'s folders for architectures, it has this machine's.
set(WEFT_ARCHITECTURE x86)
file(GLOB rt_sources CONFIGURE_DEPENDS
     support/*.c program/*.c program/*/*.c rt/*.c rt/${WEFT_ARCHITECTURE}/*.c)
file(GLOB builtin_sources CONFIGURE_DEPENDS rt/builtin/*.c)
file(GLOB lapack_sources CONFIGURE_DEPENDS rt/lapack/*.c rt/${WEFT_ARCHITECTURE}/lapack/*.c)

# Everything, with its internal symbols, for the tests. The libraries are made of its objects.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ir/*.c tracer/*.c shard/*.c codegen/*.c runtime/*.c)
list(FILTER sources EXCLUDE REGEX "/runtime/cluster/(mpi|ucx)/")
add_library(weft_internal STATIC ${rt_sources} ${builtin_sources} ${lapack_sources} ${sources})
target_include_directories(weft_internal PUBLIC . include)
target_include_directories(weft_internal SYSTEM PUBLIC ${llvm_include_dir})
target_link_libraries(weft_internal PUBLIC ${llvm_libraries} ${system_libraries})

include(cmake/build_name.cmake)

add_library(weft_shared SHARED $<TARGET_OBJECTS:weft_internal>)
target_link_libraries(weft_shared PRIVATE ${llvm_libraries} ${system_libraries})
target_link_options(weft_shared PRIVATE
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(weft_shared PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})
weft_publish(weft_shared weft weft)

weft_sealed_library(weft_static weft_internal "wf_*")
target_link_libraries(weft_static INTERFACE ${llvm_libraries} ${system_libraries})
weft_publish(weft_static weft static)

# What an exported program needs in order to run: no compiler, and no LLVM.
add_library(weft_rt_objects OBJECT ${rt_sources})
target_include_directories(weft_rt_objects PRIVATE . include)
weft_sealed_library(weft_rt weft_rt_objects "wf_*")
# Members of their own, so that only a program that calls one links it.
target_sources(weft_rt PRIVATE ${builtin_sources})
target_include_directories(weft_rt PRIVATE include)
add_library(weft_lapack_objects OBJECT ${lapack_sources})
target_include_directories(weft_lapack_objects PRIVATE . include)
weft_add_sealed_member(weft_rt weft_lapack_objects "wf_*")
target_link_libraries(weft_rt INTERFACE m pthread)
weft_publish(weft_rt weft_rt rt)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(weft ${cli_sources})
# A wheel has the shared library anyway, and is to hold LLVM only once.
target_link_libraries(weft PRIVATE $<IF:$<BOOL:${SKBUILD}>,weft_shared,weft_static>)

add_subdirectory(runtime/cluster/mpi)
add_subdirectory(runtime/cluster/ucx)
add_subdirectory(pjrt)
include(cmake/install.cmake)
add_subdirectory(python)
if(WEFT_DEVELOP)
  enable_testing()
  include(cmake/develop.cmake)
endif()
