# Writes weft_build.h, whose WEFT_BUILD tells builds apart when processes meet. It is a digest of the
# sources and of how they are compiled. A binary's build id would not do: it differs between programs
# that link one library, and between hosts that each build the same release.
if(CMAKE_SCRIPT_MODE_FILE)
  file(STRINGS ${inputs} files ENCODING UTF-8)
  list(POP_FRONT files digests)
  foreach(file ${files})
    file(SHA1 ${file} digest)
    string(APPEND digests ${digest})
  endforeach()
  string(MD5 name "${digests}")
  file(WRITE ${header} "#define WEFT_BUILD \"${name}\"\n")
  return()
endif()

set(folder ${PROJECT_BINARY_DIR}/generated)
get_target_property(library_files weft_internal SOURCES)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS include/*.h support/*.h program/*.h rt/*.h ir/*.h ir/*.def
     tracer/*.h shard/*.h codegen/*.h runtime/*.h)
list(APPEND library_files ${headers})
string(SHA1 tools "${PROJECT_VERSION} ${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION} \
${CMAKE_BUILD_TYPE} ${CMAKE_C_FLAGS} ${WEFT_SANITIZE} ${llvm_version}")
list(JOIN library_files "\n" lines)
file(CONFIGURE OUTPUT ${folder}/build_inputs.txt CONTENT "${tools}\n@lines@\n" @ONLY)
add_custom_command(
  OUTPUT ${folder}/weft_build.h
  COMMAND ${CMAKE_COMMAND} -D inputs=${folder}/build_inputs.txt -D header=${folder}/weft_build.h
          -P ${CMAKE_CURRENT_LIST_FILE}
  DEPENDS ${library_files} ${folder}/build_inputs.txt
  VERBATIM)
set_source_files_properties(runtime/cluster/meeting/door.c PROPERTIES INCLUDE_DIRECTORIES ${folder}
                            OBJECT_DEPENDS ${folder}/weft_build.h)
