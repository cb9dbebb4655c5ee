# These tests run the command.
foreach(program ${programs})
  get_filename_component(name ${program} NAME_WE)
  string(REGEX REPLACE "^test_" "test_cli_" name ${name})
  add_dependencies(${name} ane-train)
endforeach()

# This copy of the command can be told to fail, or to die, at any call that changes a file.
add_executable(ane-train-faulty $<TARGET_OBJECTS:ane_train_cli> ${CMAKE_CURRENT_LIST_DIR}/faults/disk.c)
ane_configure(ane-train-faulty)
target_link_libraries(ane-train-faulty PRIVATE ane_train ${ANE_DEPENDENCY_LIBRARIES})
add_dependencies(test_cli_faults ane-train-faulty)
target_compile_definitions(test_cli_faults PRIVATE FAULTY_COMMAND="$<TARGET_FILE:ane-train-faulty>")
