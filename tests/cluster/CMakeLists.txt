# One process of a job is a plain program, which mpi.sh or coordinator.py starts. ./dev cluster runs
# the rest.
find_package(MPI COMPONENTS C QUIET)
if(MPI_C_FOUND)
  add_executable(cluster_job job.c ../runtime/sharded/collective_cases.c)
  target_link_libraries(cluster_job PRIVATE weft_internal MPI::MPI_C)
  set_target_properties(cluster_job PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(cluster_job weft_mpi)
endif()
weft_add_test(cluster ${CMAKE_CURRENT_SOURCE_DIR}/mpi.sh ${PROJECT_BINARY_DIR})
set_tests_properties(cluster PROPERTIES RUN_SERIAL ON) # its ranks spin, and have deadlines

if(TARGET weft_ucx)
  add_executable(cluster_member member.c ../runtime/sharded/collective_cases.c)
  target_link_libraries(cluster_member PRIVATE weft_internal)
  set_target_properties(cluster_member PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(cluster_member weft_ucx)
  weft_add_test(coordinator ${CMAKE_CURRENT_SOURCE_DIR}/coordinator.py ${PROJECT_BINARY_DIR})
  set_tests_properties(coordinator PROPERTIES RUN_SERIAL ON)
else()
  weft_skip_test(coordinator "libucx-dev or nettle-dev is not installed")
endif()
