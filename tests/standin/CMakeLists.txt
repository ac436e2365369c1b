# Stand-ins for NVIDIA's libraries, which are never installed, and their own tests. The target
# `standin` builds the libraries, into this folder of the build tree.
add_custom_target(standin)

function(weft_add_standin name version)
  add_library(standin_${name} SHARED ${ARGN} numbers.c)
  target_include_directories(standin_${name} PUBLIC .)
  # Every GPU test waits for the interpreter, whatever kind of build this is.
  target_compile_options(standin_${name} PRIVATE -O2)
  target_link_libraries(standin_${name} PRIVATE m -pthread)
  # Like the real ones, they keep their state for the life of the process.
  target_link_options(standin_${name} PRIVATE LINKER:-z,nodelete)
  set_target_properties(standin_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(standin standin_${name})
endfunction()

file(GLOB driver_sources CONFIGURE_DEPENDS counts/*.c driver/*.c ptx/*.c)
weft_add_standin(cuda 1 ${driver_sources})
weft_add_standin(cublas 13 cublas.c)
weft_add_standin(nccl 2 nccl/communicator.c nccl/operations.c)
weft_add_standin(cublas12 12 cublas.c)
set_target_properties(standin_cublas12 PROPERTIES OUTPUT_NAME cublas SUFFIX .so.12)
set_property(TARGET standin_cublas12 PROPERTY SOVERSION)
target_compile_definitions(standin_cublas PRIVATE OLDEST_DRIVER=13000)
target_compile_definitions(standin_cublas12 PRIVATE OLDEST_DRIVER=12000)
target_link_libraries(standin_cublas PRIVATE standin_cuda)
target_link_libraries(standin_cublas12 PRIVATE standin_cuda)
target_link_libraries(standin_nccl PRIVATE standin_cuda)

file(GLOB test_sources CONFIGURE_DEPENDS tests/*.c)
weft_add_criterion_test(standin ${test_sources} numbers.c)
target_link_libraries(test_standin PRIVATE standin_cuda standin_cublas standin_nccl)
