tilewise_layer(learn USES tilewise_tune)
