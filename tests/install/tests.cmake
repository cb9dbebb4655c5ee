# On a Mac the scripts would find the real Homebrew. The slower check.sh is a stage of scripts/test.sh.
if(NOT APPLE AND NOT ANE_TRAIN_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME install/mac_scripts COMMAND ${CMAKE_CURRENT_LIST_DIR}/mac_scripts.sh)
endif()
