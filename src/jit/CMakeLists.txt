tilewise_layer(jit USES tilewise_ops)

set(pack ${CMAKE_CURRENT_BINARY_DIR}/kernels.pack)
set_source_files_properties(embedded.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            OBJECT_DEPENDS ${pack} COMPILE_DEFINITIONS TILEWISE_KERNEL_PACK="${pack}")
if(NOT TILEWISE_EMBED_KERNELS)
  file(CONFIGURE OUTPUT ${pack} CONTENT "")
  return()
endif()

# What NVRTC 12 compiles loads on drivers for CUDA 12 and 13 alike. Failing that, any NVRTC serves.
file(GLOB venv_packages ${PROJECT_SOURCE_DIR}/.venv/lib/python3*/site-packages)
find_file(TILEWISE_BUILD_NVRTC libnvrtc.so.12 HINTS ${venv_packages} ENV CUDA_HOME
          PATHS /usr/local/cuda PATH_SUFFIXES nvidia/cuda_nvrtc/lib lib64)
if(TILEWISE_BUILD_NVRTC)
  set(nvrtc TILEWISE_NVRTC=${TILEWISE_BUILD_NVRTC})
endif()
set(TILEWISE_BUILD_CACHE ${PROJECT_BINARY_DIR}/kernel-cache CACHE PATH
    "Where the built-in kernels are kept between builds")
set(TILEWISE_EMBED_TYPES bf16 f16 e4m3 CACHE STRING "The input types whose kernels are built in")

add_executable(pack_kernels ${PROJECT_SOURCE_DIR}/tools/pack_kernels.cpp)
target_link_libraries(pack_kernels PRIVATE tilewise_ops)
add_custom_command(OUTPUT ${pack} DEPENDS pack_kernels COMMENT "Compiling the built-in kernels"
                   COMMAND ${CMAKE_COMMAND} -E env ${nvrtc} $<TARGET_FILE:pack_kernels>
                           ${pack} ${TILEWISE_BUILD_CACHE} ${TILEWISE_EMBED_TYPES})
