tilewise_layer(api USES tilewise_jit)
