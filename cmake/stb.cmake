# Sets ANE_STB_INCLUDE to the folder of stb_image.h: the system's or, since Homebrew has none, a
# download of version 2.30.
set(ANE_STB_URL
    https://raw.githubusercontent.com/nothings/stb/31c1ad37456438565541f4919958214b6e762fb4/stb_image.h
    CACHE STRING "Where to get stb_image.h if the system has none")
set(ANE_STB_SHA256 594c2fe35d49488b4382dbfaec8f98366defca819d916ac95becf3e75f4200b3
    CACHE STRING "The checksum of that file")
mark_as_advanced(ANE_STB_URL ANE_STB_SHA256)

function(ane_fetch_stb folder)
  message(STATUS "Fetching ${ANE_STB_URL}")
  set(download ${folder}/download)
  file(DOWNLOAD ${ANE_STB_URL} ${download} STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 60)
  list(POP_FRONT status failed reason)
  if(NOT failed)
    file(SHA256 ${download} checksum)
    if(checksum STREQUAL ANE_STB_SHA256)
      file(RENAME ${download} ${folder}/stb_image.h)
      return()
    endif()
    set(reason "its SHA-256 is ${checksum}, not ${ANE_STB_SHA256}")
  endif()
  file(REMOVE ${download})
  message(FATAL_ERROR "Could not fetch ${ANE_STB_URL}: ${reason}. Install libstb-dev, or set "
                      "ANE_STB_INCLUDE to a folder that holds stb_image.h.")
endfunction()

find_path(ANE_STB_INCLUDE stb_image.h PATH_SUFFIXES stb)
if(NOT ANE_STB_INCLUDE)
  set(ANE_STB_INCLUDE ${CMAKE_CURRENT_BINARY_DIR}/stb-${ANE_STB_SHA256})
  if(NOT EXISTS ${ANE_STB_INCLUDE}/stb_image.h)
    ane_fetch_stb(${ANE_STB_INCLUDE})
  endif()
endif()
