"""`optimize`, which rewrites a model's layers. Each module uses only those above it.

merging      weights that lie side by side, and still look separate
holding      modules that keep a quantised weight
projecting   one GEMM for several linear layers
rewriting    what a rewrite is, and when a module runs it
checking     whether a module computes what a rewrite does
parts        the rewrites of linear layers, norms and gated MLPs
rotary       the rewrite of the rotary embedding
caches       where transformers' caches take a new token
decoder      the rewrites of attention and of a whole decoder layer
quantizing   rounding a model's weights
stacks       what a step gains from knowing all its layers
masking      the mask of each token that `generate` adds
capturing    CUDA graphs of a few calls
generating   a graph of the fused step for `generate`
readying     compiling the kernels that aren't built in
report       what was reached, and why the rest was left
optimizing   the walk over a model
"""
