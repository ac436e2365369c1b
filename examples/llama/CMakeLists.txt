find_library(WEFT_PCRE2 pcre2-8)
find_path(WEFT_PCRE2_HEADERS pcre2.h)
if(NOT WEFT_PCRE2 OR NOT WEFT_PCRE2_HEADERS)
  message(STATUS "examples/llama needs libpcre2-dev: it will not be built")
  return()
endif()

add_executable(examples_llama common.c main.c model.c network.c tokenizer.c)
target_include_directories(examples_llama PRIVATE ${WEFT_PCRE2_HEADERS})
target_link_libraries(examples_llama PRIVATE weft_shared ${WEFT_PCRE2} m)
set_target_properties(examples_llama PROPERTIES OUTPUT_NAME llama
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
