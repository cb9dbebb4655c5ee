# The libraries that ane-train is built on. Only Apple's private framework is opened at run time.

# Stops, naming the package to install, unless the search that set `variable` found something.
function(ane_require variable what debian homebrew)
  if(NOT ${variable})
    message(FATAL_ERROR "${what} was not found. Install it with `apt-get install ${debian}` or "
                        "`brew install ${homebrew}`, or set ${variable} to where it is.")
  endif()
endfunction()

# Finds a library and its header, and adds them to the lists below.
macro(ane_depend_on name header library debian homebrew)
  find_path(ANE_${name}_INCLUDE ${header})
  ane_require(ANE_${name}_INCLUDE ${header} ${debian} ${homebrew})
  find_library(ANE_${name}_LIBRARY ${library})
  ane_require(ANE_${name}_LIBRARY lib${library} ${debian} ${homebrew})
  list(APPEND ANE_DEPENDENCY_INCLUDES ${ANE_${name}_INCLUDE})
  list(APPEND ANE_DEPENDENCY_LIBRARIES ${ANE_${name}_LIBRARY})
  list(APPEND ANE_DEPENDENCY_NAMES ${library})
endmacro()

set(ANE_DEPENDENCY_INCLUDES)
set(ANE_DEPENDENCY_LIBRARIES)
set(ANE_DEPENDENCY_NAMES)  # As in -lNAME, for the installed pkg-config and CMake packages.
ane_depend_on(CJSON cjson/cJSON.h cjson libcjson-dev cjson)
ane_depend_on(CURL curl/curl.h curl libcurl4-openssl-dev curl)
ane_depend_on(EXIF libexif/exif-data.h exif libexif-dev libexif)
ane_depend_on(UTF8PROC utf8proc.h utf8proc libutf8proc-dev utf8proc)
ane_depend_on(XXHASH xxhash.h xxhash libxxhash-dev xxhash)
ane_depend_on(ZLIB zlib.h z zlib1g-dev zlib)
if(APPLE)
  ane_depend_on(ICONV iconv.h iconv libc6-dev libiconv)
else()
  ane_depend_on(BLAS cblas.h openblas libopenblas-dev openblas)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/stb.cmake)
find_package(Threads REQUIRED)
list(APPEND ANE_DEPENDENCY_INCLUDES ${ANE_STB_INCLUDE})
list(APPEND ANE_DEPENDENCY_LIBRARIES Threads::Threads ${CMAKE_DL_LIBS} m)
