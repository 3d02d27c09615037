tilewise_layer(rank USES tilewise_base Eigen3::Eigen)

# Without fused multiply-adds, every CPU computes the same scores and trains the same weights. The
# other flags let the loops vectorise.
set_source_files_properties(dense.cpp network.cpp backpropagation.cpp PROPERTIES COMPILE_OPTIONS
                            "-O3;-ffp-contract=off;-fno-trapping-math;-fno-math-errno")
