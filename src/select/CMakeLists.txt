tilewise_layer(select USES tilewise_gemm)
