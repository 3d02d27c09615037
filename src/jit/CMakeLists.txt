tilewise_layer(jit USES tilewise_ops)
