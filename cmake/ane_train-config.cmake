# find_package(ane_train) gives ane_train::ane_train, the shared library.
# With COMPONENTS static it makes sure of ane_train::static too, which needs cJSON and zlib.
include(${CMAKE_CURRENT_LIST_DIR}/ane_train-targets.cmake)

find_package(Threads QUIET)
find_package(ZLIB QUIET)
find_library(ANE_CJSON_LIBRARY cjson)
mark_as_advanced(ANE_CJSON_LIBRARY)
if(Threads_FOUND AND ZLIB_FOUND AND ANE_CJSON_LIBRARY)
  set(ane_train_static_FOUND TRUE)
  set_property(TARGET ane_train::static PROPERTY INTERFACE_LINK_LIBRARIES ${ANE_CJSON_LIBRARY}
               ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS} m)
endif()

foreach(ane_train_component ${ane_train_FIND_COMPONENTS})
  if(ane_train_FIND_REQUIRED_${ane_train_component} AND NOT ane_train_${ane_train_component}_FOUND)
    set(ane_train_FOUND FALSE)
    set(ane_train_NOT_FOUND_MESSAGE
        "Its one component is `static`, which needs the development files of cJSON and zlib.")
  endif()
endforeach()
