# For cross-compiling the extension: what FindPython would define, for the Python 3.12 for Windows
# in the folder ORTLANE_TARGET_PYTHON, which has NumPy. That interpreter cannot run here.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
set(Python_VERSION 3.12)
set(Python_SOABI "")
set(Python_SOSABI "")
set(Python_INCLUDE_DIRS "${ORTLANE_TARGET_PYTHON}/include")

foreach(target Python::Module Python::SABIModule)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE "${Python_INCLUDE_DIRS}")
  target_link_libraries(${target} INTERFACE "${ORTLANE_TARGET_PYTHON}/python3.dll")
endforeach()
add_library(Python::NumPy INTERFACE IMPORTED)
target_include_directories(Python::NumPy INTERFACE
  "${ORTLANE_TARGET_PYTHON}/Lib/site-packages/numpy/_core/include")
