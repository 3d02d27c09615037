tilewise_layer(space USES tilewise_base)
