file(GLOB files CONFIGURE_DEPENDS *.c)
add_executable(random_programs ${files})
target_link_libraries(random_programs PRIVATE weft_internal)
set_target_properties(random_programs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(WEFT_SANITIZE)
  set(fewer --count 50) # each takes several times as long
endif()
foreach(subject backend simplify expand text partition)
  weft_add_test(random_${subject} random_programs ${subject} ${fewer})
endforeach()
weft_add_test(random_sharded random_programs sharded --count 25)
weft_add_test(random_overlapped random_programs sharded --count 15 --seed 100)
set_property(TEST random_sharded random_overlapped APPEND PROPERTY ENVIRONMENT WEFT_BACKEND=cpu
                                                                   WEFT_CPU_DEVICES=12)
set_property(TEST random_overlapped APPEND PROPERTY ENVIRONMENT WEFT_OVERLAP=on)

# The bounds for 16-bit floats are tight enough to fail: these pass by finding a wrong result.
foreach(dtype f16 bf16)
  weft_add_test(random_skew_${dtype} random_programs skew_${dtype} --count 3000 --failures 1
                --no-shrink)
  set_tests_properties(random_skew_${dtype} PROPERTIES
                       PASS_REGULAR_EXPRESSION ", ${dtype}[^ ]*, has [0-9]+ wrong numbers")
endforeach()

# Programs that once failed, shrunk.
file(GLOB regressions CONFIGURE_DEPENDS regressions/*.mlir)
foreach(file ${regressions})
  cmake_path(GET file STEM name)
  weft_add_test(regression_${name} random_programs --file ${file} --count 2 --no-shrink)
endforeach()

# The ops that the reader builds from others, which the generator does not make.
set(imported ${PROJECT_SOURCE_DIR}/tests/fuzz/seeds/program/imported.mlir)
foreach(subject backend partition)
  weft_add_test(imported_${subject} random_programs ${subject} --file ${imported} --count 5 --no-shrink)
endforeach()
