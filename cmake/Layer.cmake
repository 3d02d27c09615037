# tilewise_layer(<name> USES <target>...)
# Makes the static library tilewise_<name> from every source file at or below the calling folder.
function(tilewise_layer name)
  cmake_parse_arguments(ARG "" "" USES ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(tilewise_${name} STATIC ${sources})
  target_include_directories(tilewise_${name} PUBLIC
                             ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tilewise_${name} PUBLIC ${ARG_USES})
  set_property(GLOBAL APPEND PROPERTY TILEWISE_LAYERS tilewise_${name})
endfunction()

# tilewise_embed(<target> FUNCTION <name> ROOT <folder> GLOB <pattern>...)
# Defines `std::span<const EmbeddedFile> tilewise::<name>()`, which lists the matching files by
# their paths below ROOT, in sorted order.
function(tilewise_embed target)
  cmake_parse_arguments(ARG "" "FUNCTION;ROOT" GLOB ${ARGN})
  list(TRANSFORM ARG_GLOB PREPEND ${ARG_ROOT}/)
  file(GLOB_RECURSE paths CONFIGURE_DEPENDS ${ARG_GLOB})
  set(assembly "")
  set(declarations "")
  set(entries "")
  foreach(path IN LISTS paths)
    file(RELATIVE_PATH name ${ARG_ROOT} ${path})
    string(MAKE_C_IDENTIFIER tilewise_${ARG_FUNCTION}_${name} symbol)
    # The hash makes compiler caches, which cannot see through .incbin, notice a change.
    file(MD5 ${path} hash)
    string(APPEND assembly "${symbol}: .incbin \"${path}\"  # ${hash}\n${symbol}_end: .byte 0\n")
    string(APPEND declarations "extern \"C\" [[gnu::visibility(\"hidden\")]] "
                               "const char ${symbol}[], ${symbol}_end[];\n")
    string(APPEND entries "      {\"${name}\", {${symbol}, ${symbol}_end}},\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${ARG_FUNCTION}.cpp)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded.cpp.in ${output} @ONLY)
  target_sources(${target} PRIVATE ${output})
endfunction()
