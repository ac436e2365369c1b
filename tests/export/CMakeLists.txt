# Exports programs at build time, and runs them from an executable that links libweft_rt.a alone.
add_executable(export_programs generate.c)
target_link_libraries(export_programs PRIVATE weft_internal)
add_custom_command(OUTPUT train.o train.h identity.o identity.h small_eigh.o small_eigh.h
                          large_eigh.o large_eigh.h centred.o centred.h
                   COMMAND export_programs DEPENDS export_programs)

add_executable(test_export run.c train.o identity.o format1/run.c format1/stored.o
               format1/printing.o format2/run.c format2/calling.o format2/bounded.o
               ../survival/allocations.c
               spectral.c small_eigh.o large_eigh.o sized.c centred.o)
target_compile_definitions(test_export PRIVATE EXPORTED_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(test_export PRIVATE ${CMAKE_CURRENT_BINARY_DIR} ${PROJECT_SOURCE_DIR})
target_link_libraries(test_export PRIVATE weft_rt ${WEFT_CRITERION})
target_link_options(test_export PRIVATE LINKER:--no-gc-sections) # Criterion finds tests in sections
foreach(function malloc calloc realloc aligned_alloc free mmap)
  target_link_options(test_export PRIVATE LINKER:--wrap=${function})
endforeach()
weft_add_test(export test_export)
