# Embeds the built-in digits, so that an installed library needs no files.
set(sample_source ${PROJECT_BINARY_DIR}/generated/sample_files.c)
file(GLOB sample_files ${CMAKE_CURRENT_LIST_DIR}/sample/*.gz)
add_custom_command(
  OUTPUT ${sample_source}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${sample_source} -P ${CMAKE_CURRENT_LIST_DIR}/sample/embed.cmake
  DEPENDS ${sample_files} ${CMAKE_CURRENT_LIST_DIR}/sample/embed.cmake
  COMMENT "Embedding the built-in digits"
  VERBATIM)
target_sources(ane_train_objects PRIVATE ${sample_source})

# stb_image's sums overflow on damaged files, and it copies no bytes to NULL for an empty PNG chunk.
# With these flags neither is undefined.
set_source_files_properties(
  ${CMAKE_CURRENT_LIST_DIR}/images/decode.c PROPERTIES COMPILE_OPTIONS
  "-fwrapv;-fno-delete-null-pointer-checks;-fno-sanitize=nonnull-attribute")
