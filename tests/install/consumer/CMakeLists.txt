# A user's project. It fetches ane-train from REPOSITORY if that is set, else finds it installed.
cmake_minimum_required(VERSION 3.21)
project(consumer C)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
enable_testing()

if(REPOSITORY)
  set(own_type "${CMAKE_BUILD_TYPE}")
  include(FetchContent)
  FetchContent_Declare(ane_train GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(ane_train)
  if(TARGET ane-train OR TARGET test_support OR CPACK_GENERATOR
     OR NOT own_type STREQUAL "${CMAKE_BUILD_TYPE}")
    message(FATAL_ERROR "ane_train brought more than its library")
  endif()
else()
  find_package(ane_train 1.0 REQUIRED COMPONENTS static)
  add_executable(train_static train.c)
  target_link_libraries(train_static PRIVATE ane_train::static)
endif()

add_executable(train train.c)
target_link_libraries(train PRIVATE ane_train::ane_train)
