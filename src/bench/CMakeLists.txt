tilewise_layer(bench USES tilewise_api tilewise_measure)
tilewise_embed(tilewise_bench FUNCTION bench_kernel_files ROOT ${PROJECT_SOURCE_DIR}/kernels
               GLOB bench/*.cuh)
