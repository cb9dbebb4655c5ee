# The libraries that ane-train is built on. OpenBLAS, libcurl and Apple's frameworks are opened at
# run time, so they are not here.
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_path(ANE_CJSON_INCLUDE cjson/cJSON.h REQUIRED)
find_library(ANE_CJSON_LIBRARY cjson REQUIRED)
find_path(ANE_XXHASH_INCLUDE xxhash.h REQUIRED)
find_path(ANE_STB_INCLUDE stb_image.h PATH_SUFFIXES stb REQUIRED)

set(ANE_DEPENDENCY_INCLUDES ${ANE_CJSON_INCLUDE} ${ANE_XXHASH_INCLUDE} ${ANE_STB_INCLUDE}
    ${ZLIB_INCLUDE_DIRS})
set(ANE_DEPENDENCY_LIBRARIES ${ANE_CJSON_LIBRARY} ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS} m)
