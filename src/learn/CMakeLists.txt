tilewise_layer(learn USES tilewise_blas Eigen3::Eigen)

# These let its loops vectorise, and give the same weights whichever vectors the CPU has.
set_source_files_properties(backpropagation.cpp PROPERTIES
                            COMPILE_OPTIONS "-O3;-fno-math-errno;-ffp-contract=off")
