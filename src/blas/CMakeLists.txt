tilewise_layer(blas USES tilewise_ops tilewise_measure)
tilewise_embed(tilewise_blas FUNCTION blas_kernel_files ROOT ${PROJECT_SOURCE_DIR}/kernels
               GLOB blas/*.cuh)
