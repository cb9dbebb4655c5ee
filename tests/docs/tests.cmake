if(NOT ANE_TRAIN_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME docs/c_blocks COMMAND ${CMAKE_CURRENT_LIST_DIR}/compile_blocks.sh
           ${CMAKE_C_COMPILER} $<TARGET_FILE:ane_train_shared>)
endif()
