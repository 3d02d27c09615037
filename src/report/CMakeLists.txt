tilewise_layer(report USES tilewise_base)
