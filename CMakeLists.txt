cmake_minimum_required(VERSION 3.21)

# The version is stated once, in the public header.
file(STRINGS include/ane_train/status.h ane_version REGEX "^#define ANE_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM ane_version REPLACE ".* " "")
list(JOIN ane_version . ane_version)
project(ane_train VERSION ${ane_version} LANGUAGES C
        DESCRIPTION "Trains neural networks on Apple's Neural Engine, its simulator, or the CPU")

option(ANE_TRAIN_TESTS "Build the tests" OFF)
option(ANE_TRAIN_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(ANE_TRAIN_COMMAND "Build the ane-train command" ${PROJECT_IS_TOP_LEVEL})
option(ANE_TRAIN_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(ANE_TRAIN_BLAS "Link Accelerate on a Mac, and OpenBLAS elsewhere" ON)
option(ANE_TRAIN_WERROR "Treat warnings as errors" OFF)
set(ANE_TRAIN_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL)
  if(PROJECT_SOURCE_DIR STREQUAL PROJECT_BINARY_DIR)
    message(FATAL_ERROR "Build in a folder of its own: remove CMakeCache.txt and CMakeFiles, "
                        "then run cmake -B build")
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
endif()

include(cmake/flags.cmake)
include(cmake/dependencies.cmake)
include(cmake/library.cmake)

add_subdirectory(cli)
add_subdirectory(examples)
if(ANE_TRAIN_INSTALL)
  include(cmake/install.cmake)
  if(PROJECT_IS_TOP_LEVEL)
    include(cmake/packages.cmake)
  endif()
endif()
if(ANE_TRAIN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
