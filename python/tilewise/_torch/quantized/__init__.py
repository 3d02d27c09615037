"""Quantised weights and activations. Each module uses only those above it.

forms        what a weight's tensors hold, and how that is stored
scales       a checkpoint's scales, in the shapes that packing takes
weight       `QuantizedWeight` and `quantize`
activations  casting to FP8
linear       the linear layer on such a weight
"""
