# Each file kernels/preprocessors/NAME.cpp defines the preprocessor NAME. They are listed here
# because a static library would drop a file that only registered itself.
file(GLOB files CONFIGURE_DEPENDS kernels/preprocessors/*.cpp)
set_source_files_properties(${files} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # Each stands alone.
list(TRANSFORM files REPLACE ".*/(.*)\\.cpp" "X(\\1)")
list(JOIN files " " preprocessors)
set_source_files_properties(kernels/preprocess.cpp PROPERTIES
  COMPILE_DEFINITIONS "ORTLANE_PREPROCESSORS=${preprocessors}")

# A fused multiply-add would make a CPU reference round differently from its kernel.
target_compile_options(ortlane_objects PRIVATE -ffp-contract=off)
