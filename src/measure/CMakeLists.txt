tilewise_layer(measure USES tilewise_cuda)
tilewise_embed(tilewise_measure FUNCTION timer_kernels ROOT ${PROJECT_SOURCE_DIR}/kernels/measure
               GLOB timer.cuh)
