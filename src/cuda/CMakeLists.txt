tilewise_layer(cuda USES tilewise_base)
