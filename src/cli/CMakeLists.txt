file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
get_property(layers GLOBAL PROPERTY TILEWISE_LAYERS)
add_executable(tilewise_cli ${sources})
set_target_properties(tilewise_cli PROPERTIES OUTPUT_NAME tilewise)
target_link_libraries(tilewise_cli PRIVATE ${layers} CLI11::CLI11)
tilewise_embed(tilewise_cli FUNCTION completion_scripts ROOT ${CMAKE_CURRENT_SOURCE_DIR}/shells GLOB *)
tilewise_embed(tilewise_cli FUNCTION study_templates ROOT ${PROJECT_SOURCE_DIR}/examples/doe
               GLOB study.json polynomial.* compress.sh)
set_source_files_properties(command.cpp PROPERTIES
                            COMPILE_DEFINITIONS TILEWISE_VERSION="${PROJECT_VERSION}")
