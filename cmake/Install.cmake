# libtilewise.so, and what `cmake --install` installs.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

get_property(layers GLOBAL PROPERTY TILEWISE_LAYERS)
add_library(tilewise_shared SHARED)
add_library(tilewise::tilewise ALIAS tilewise_shared)
foreach(layer IN LISTS layers)
  target_sources(tilewise_shared PRIVATE $<TARGET_OBJECTS:${layer}>)
endforeach()
target_link_libraries(tilewise_shared PRIVATE ${layers})
target_compile_features(tilewise_shared INTERFACE cxx_std_20)
target_include_directories(tilewise_shared INTERFACE
                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# It is never unloaded, since it holds GPU objects and threads for the life of the process.
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_link_options(tilewise_shared PRIVATE LINKER:--version-script=${exports}
                    LINKER:--gc-sections,--as-needed,--no-undefined,-z,nodelete)
set_target_properties(tilewise_shared PROPERTIES
                      OUTPUT_NAME tilewise EXPORT_NAME tilewise
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LINKER_LANGUAGE CXX LINK_DEPENDS ${exports})

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tilewise)
write_basic_package_version_file(tilewise-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS tilewise_cli)
install(TARGETS tilewise_shared EXPORT tilewise)
install(DIRECTORY include/tilewise TYPE INCLUDE)
install(EXPORT tilewise NAMESPACE tilewise:: FILE tilewise-config.cmake DESTINATION ${config_folder})
install(FILES ${PROJECT_BINARY_DIR}/tilewise-config-version.cmake DESTINATION ${config_folder})

set(shells ${PROJECT_SOURCE_DIR}/src/cli/shells)
install(FILES ${shells}/bash RENAME tilewise
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${shells}/zsh RENAME _tilewise DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES ${shells}/fish RENAME tilewise.fish
        DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
