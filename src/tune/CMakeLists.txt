tilewise_layer(tune USES tilewise_blas Eigen3::Eigen)
