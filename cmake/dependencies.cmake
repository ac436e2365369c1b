# Finds what the library needs, and sets llvm_include_dir, llvm_libraries and system_libraries.
set(system_libraries -pthread m ${CMAKE_DL_LIBS})

find_path(WEFT_XXHASH_DIR xxhash.h)
find_path(WEFT_DLPACK_DIR dlpack/dlpack.h)
find_path(WEFT_JSON_DIR json-c/json.h)
find_program(WEFT_LLVM_CONFIG
             NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22 llvm-config
             DOC "The llvm-config of the LLVM to use, 19 or later")
if(NOT WEFT_XXHASH_DIR OR NOT WEFT_DLPACK_DIR OR NOT WEFT_JSON_DIR OR NOT WEFT_LLVM_CONFIG)
  message(FATAL_ERROR "Weft needs LLVM 19 or later, xxHash, DLPack and json-c. On Debian and "
                      "Ubuntu: apt-get install llvm-19-dev libxxhash-dev libdlpack-dev libjson-c-dev")
endif()
include_directories(SYSTEM ${WEFT_XXHASH_DIR} ${WEFT_DLPACK_DIR} ${WEFT_JSON_DIR})

function(weft_ask_llvm result)
  execute_process(COMMAND ${WEFT_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer
                  COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${result} ${answer} PARENT_SCOPE)
endfunction()

weft_ask_llvm(llvm_version --version)
if(llvm_version VERSION_LESS 19)
  set(found ${WEFT_LLVM_CONFIG})
  unset(WEFT_LLVM_CONFIG CACHE)
  message(FATAL_ERROR "Weft needs LLVM 19 or later, but ${found} is ${llvm_version}. "
                      "Install llvm-19-dev, or set WEFT_LLVM_CONFIG.")
endif()
message(STATUS "Using LLVM ${llvm_version}")

weft_ask_llvm(llvm_include_dir --includedir)
if(WEFT_STATIC_LLVM)
  weft_ask_llvm(llvm_libraries --link-static --libfiles x86 nvptx orcjit passes)
  weft_ask_llvm(llvm_needs --link-static --system-libs)
  list(TRANSFORM llvm_needs REPLACE "^-l(z|zstd)$" "-l:lib\\1.a")
  list(FILTER llvm_needs EXCLUDE REGEX "z3|xml2") # of components that are not linked
  list(APPEND llvm_libraries ${llvm_needs} -l:libstdc++.a -static-libgcc)
  list(PREPEND system_libraries -l:libjson-c.a)
else()
  weft_ask_llvm(llvm_libraries --link-shared --libfiles)
  list(PREPEND system_libraries json-c)
endif()
