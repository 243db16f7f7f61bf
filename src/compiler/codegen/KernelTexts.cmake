# Embeds each .cu file of this folder as text, for NVRTC.
file(GLOB texts CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cu")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${texts})
set(entries "")
foreach(path IN LISTS texts)
  cmake_path(GET path FILENAME name)
  file(READ "${path}" text)
  # A literal for each paragraph, since MSVC takes none of over 16 KB.
  string(REPLACE "\n\n" "\n)cuda\" R\"cuda(\n" text "${text}")
  string(APPEND entries "{\"${name}\", R\"cuda(${text})cuda\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/kernel_texts.inc CONTENT "@entries@" @ONLY)
target_include_directories(ortlane_objects PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")
