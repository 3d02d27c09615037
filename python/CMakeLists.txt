# The target tilewise_python leaves a package to import in <build>/python. A wheel takes the
# install component `python`.

if(NOT DEFINED Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python CACHE FILEPATH "Python to build for")
endif()
# A wheel built by Python 3.12 or later uses the stable ABI. Older ones lack what nanobind needs.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/tilewise)
file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
get_property(layers GLOBAL PROPERTY TILEWISE_LAYERS)
nanobind_add_module(tilewise_python STABLE_ABI NB_SUPPRESS_WARNINGS PROTECT_STACK ${sources})
target_link_libraries(tilewise_python PRIVATE ${layers})
# Its own C++ runtime lets it load on older systems. libgcc stays shared: glibc unwinds with it.
target_link_options(tilewise_python PRIVATE -static-libstdc++
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/binding/exports.map)
set_target_properties(tilewise_python PROPERTIES
                      OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
target_compile_definitions(tilewise_python PRIVATE TILEWISE_VERSION="${PROJECT_VERSION}")
add_dependencies(tilewise_python tilewise_cli)

# Links, so that an edit to a Python file needs no build.
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tilewise tilewise/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tilewise/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/tilewise ${package}/tilewise SYMBOLIC)

# The executable lies beside the module, where the tuner looks for its workers.
install(TARGETS tilewise_python tilewise_cli DESTINATION tilewise COMPONENT python EXCLUDE_FROM_ALL)
