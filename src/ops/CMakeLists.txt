tilewise_layer(ops USES tilewise_rank tilewise_device tilewise_cuda)
target_include_directories(tilewise_ops PUBLIC ${PROJECT_SOURCE_DIR}/kernels)
tilewise_embed(tilewise_ops FUNCTION gemm_kernel_files ROOT ${PROJECT_SOURCE_DIR}/kernels
               GLOB gemm/*.cuh ptx/*.cuh)
tilewise_embed(tilewise_ops FUNCTION small_kernel_files ROOT ${PROJECT_SOURCE_DIR}/kernels
               GLOB attention/*.cuh common/*.cuh moe/*.cuh norm/*.cuh quantize/*.cuh)
tilewise_embed(tilewise_ops FUNCTION bench_kernel_files ROOT ${PROJECT_SOURCE_DIR}/kernels
               GLOB bench/*.cuh)
tilewise_embed(tilewise_ops FUNCTION gemm_public_files ROOT ${PROJECT_SOURCE_DIR}/include
               GLOB tilewise/enums.hpp tilewise/formats.hpp)
tilewise_embed(tilewise_ops FUNCTION triton_candidate_files ROOT ${PROJECT_SOURCE_DIR}/models/data
               GLOB triton/candidates.csv)
tilewise_embed(tilewise_ops FUNCTION gemm_kit_files ROOT ${PROJECT_SOURCE_DIR}/models GLOB kits.csv)
tilewise_embed(tilewise_ops FUNCTION ranker_files ROOT ${PROJECT_SOURCE_DIR}/models GLOB *.model)

# Without fused multiply-adds, every CPU computes the same scores. GCC vectorises a choice between
# two values only if computing both can't trap.
set_source_files_properties(gemm/sm90/shortlist.cpp PROPERTIES
                            COMPILE_OPTIONS "-O3;-ffp-contract=off;-fno-trapping-math")
