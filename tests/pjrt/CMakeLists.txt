# The plugin from C. Its tests through JAX are in tests/python/ and tests/jax/.
weft_add_criterion_test(pjrt client.c)
target_compile_definitions(test_pjrt PRIVATE PLUGIN="$<TARGET_FILE:weft_pjrt>")
add_dependencies(test_pjrt weft_pjrt)

# TensorFlow's wheel has these headers, in tensorflow/include.
find_path(WEFT_PJRT_HEADERS xla/pjrt/c/pjrt_c_api_shardings_extension.h)
if(WEFT_PJRT_HEADERS)
  add_executable(pjrt_declarations declarations.c)
  target_include_directories(pjrt_declarations PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(pjrt_declarations SYSTEM PRIVATE ${WEFT_PJRT_HEADERS})
  weft_add_test(pjrt_declarations pjrt_declarations)
else()
  weft_skip_test(pjrt_declarations "pjrt_c_api.h is not installed")
endif()
