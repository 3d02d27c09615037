tilewise_layer(tune USES tilewise_bench Eigen3::Eigen)
