tilewise_layer(bench USES tilewise_api tilewise_measure)
