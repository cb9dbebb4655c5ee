# These tests run the command.
foreach(program ${programs})
  get_filename_component(name ${program} NAME_WE)
  string(REGEX REPLACE "^test_" "test_cli_" name ${name})
  add_dependencies(${name} ane-train)
endforeach()
