tilewise_layer(gemm USES tilewise_device tilewise_cuda)
target_include_directories(tilewise_gemm PUBLIC ${PROJECT_SOURCE_DIR}/kernels)
tilewise_embed(tilewise_gemm FUNCTION gemm_kernel_files ROOT ${PROJECT_SOURCE_DIR}/kernels
               GLOB gemm/*.cuh ptx/*.cuh)
tilewise_embed(tilewise_gemm FUNCTION gemm_public_files ROOT ${PROJECT_SOURCE_DIR}/include
               GLOB tilewise/enums.hpp)
tilewise_embed(tilewise_gemm FUNCTION triton_candidate_files ROOT ${PROJECT_SOURCE_DIR}/models/data
               GLOB triton/candidates.csv)
