ortlane_dependency(cli11 SPEC "cli11 ==2.7.2" HEADER CLI/CLI.hpp NEEDS "ExtraValidators")
add_subdirectory("${PROJECT_SOURCE_DIR}/src/io" io)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ortlane_cli ${sources})
set_target_properties(ortlane_cli PROPERTIES OUTPUT_NAME ortlane)
target_link_libraries(ortlane_cli PRIVATE ortlane_io ortlane_tools ortlane_deps::cli11 ortlane_deps::json)
ortlane_unite(ortlane_cli APART main.cpp)
install(TARGETS ortlane_cli)

# miniz comes only as a shared library. A private copy lets the command outlive the dependency
# folder without putting that copy in other programs' way.
get_target_property(miniz ortlane_deps::miniz INTERFACE_LINK_LIBRARIES)
if(miniz MATCHES "\\.so$")
  file(RELATIVE_PATH private_libraries
       "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}/ortlane")
  set_target_properties(ortlane_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${private_libraries}")
  file(GLOB miniz_versions "${miniz}.*")
  install(FILES ${miniz_versions} DESTINATION "${CMAKE_INSTALL_LIBDIR}/ortlane")
endif()
