# Only the headers: the OpenCL loader is opened at run time.
find_path(OPENCL_INCLUDE_DIR CL/cl.h REQUIRED)

tilewise_layer(measure USES tilewise_cuda tilewise_device tilewise_store Eigen3::Eigen)
target_include_directories(tilewise_measure SYSTEM PUBLIC ${OPENCL_INCLUDE_DIR})
tilewise_embed(tilewise_measure FUNCTION timer_kernels ROOT ${PROJECT_SOURCE_DIR}/kernels/measure
               GLOB timer.cuh)
