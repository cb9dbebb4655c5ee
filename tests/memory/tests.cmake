# The sweep takes the allocator's place with --wrap, which Apple's linker lacks.
if(NOT APPLE)
  add_executable(test_memory_sweep ${CMAKE_CURRENT_LIST_DIR}/sweep.c
                 ${CMAKE_CURRENT_LIST_DIR}/failures.c)
  ane_configure(test_memory_sweep)
  target_link_libraries(test_memory_sweep PRIVATE test_models_language_helpers)
  target_link_options(test_memory_sweep PRIVATE
                      LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign)
  add_test(NAME memory/sweep COMMAND test_memory_sweep)
endif()
