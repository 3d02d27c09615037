tilewise_layer(select USES tilewise_gemm)
tilewise_embed(tilewise_select FUNCTION ranker_files ROOT ${PROJECT_SOURCE_DIR}/models GLOB *.model)

# Without fused multiply-adds, every CPU computes the same scores. GCC vectorises a choice between
# two values only if computing both can't trap.
set_source_files_properties(shortlist.cpp learned/dense.cpp learned/network.cpp PROPERTIES
                            COMPILE_OPTIONS "-O3;-ffp-contract=off;-fno-trapping-math")
