#pragma once

// Jobs on quantised weights: checking them, and running their steps on the host or a GPU.

#include "cuda/kernel.hpp"
#include "ops/small/fixed.hpp"
#include "quantize/weights.cuh"
#include "tilewise/quantize.hpp"

namespace tilewise::weights {

using kernel::weights::Job;
using kernel::weights::Stored;

/// Checks all but its memory.
Stored stored_form(const QuantizedWeight& weight);

// These check the memory too.
Job job_with(const QuantizedWeight& weight, const WeightValues& values);
Job job_with(const QuantizedWeight& weight, const WeightCodes& codes);

enum class Direction : std::uint8_t { write, read };

/// Throws InputError if what it is to write can't be.
void run_on_host(const Job& job, Direction direction);

const ops::FixedKernel& step_kernel();
/// The same in the current context, with that kernel. Writing waits for the GPU.
void run_on_gpu(const Job& job, Direction direction, const cuda::Kernel& kernel,
                cuda::StreamHandle stream);

}  // namespace tilewise::weights
