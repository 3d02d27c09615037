tilewise_layer(doe USES tilewise_tune Eigen3::Eigen)
