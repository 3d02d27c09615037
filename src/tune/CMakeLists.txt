tilewise_layer(tune USES tilewise_measure Eigen3::Eigen)
