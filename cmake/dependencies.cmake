# The libraries that ane-train is built on. The optional ones and Apple's frameworks are opened at
# run time, so they are not here.

# Stops, naming the package to install, unless the search that set `variable` found something.
function(ane_require variable what debian homebrew)
  if(NOT ${variable})
    message(FATAL_ERROR "${what} was not found. Install it with `apt-get install ${debian}` or "
                        "`brew install ${homebrew}`, or set ${variable} to where it is.")
  endif()
endfunction()

find_package(Threads REQUIRED)
find_package(ZLIB)
ane_require(ZLIB_INCLUDE_DIR "zlib" zlib1g-dev zlib)
find_path(ANE_CJSON_INCLUDE cjson/cJSON.h)
ane_require(ANE_CJSON_INCLUDE "cJSON" libcjson-dev cjson)
find_library(ANE_CJSON_LIBRARY cjson)
ane_require(ANE_CJSON_LIBRARY "cJSON" libcjson-dev cjson)
find_path(ANE_XXHASH_INCLUDE xxhash.h)
ane_require(ANE_XXHASH_INCLUDE "xxHash" libxxhash-dev xxhash)
include(${CMAKE_CURRENT_LIST_DIR}/stb.cmake)

set(ANE_DEPENDENCY_INCLUDES ${ANE_CJSON_INCLUDE} ${ANE_XXHASH_INCLUDE} ${ANE_STB_INCLUDE}
    ${ZLIB_INCLUDE_DIRS})
set(ANE_DEPENDENCY_LIBRARIES ${ANE_CJSON_LIBRARY} ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS} m)
