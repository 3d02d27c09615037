tilewise_layer(tune USES tilewise_space Eigen3::Eigen)
