#pragma once

#include <gtest/gtest.h>

#include "base/text.hpp"
#include "cuda/driver.hpp"
#include "cuda/nvrtc.hpp"

/// Skips a test that lacks what it needs, or under TILEWISE_REQUIRE_GPU=1 fails it.
#define SKIP_UNLESS_AVAILABLE(available, what)                                 \
  do {                                                                         \
    if (available) break;                                                      \
    if (::tilewise::environment_variable("TILEWISE_REQUIRE_GPU") == "1") {     \
      FAIL() << "TILEWISE_REQUIRE_GPU is set, and this test needs " << (what); \
    }                                                                          \
    GTEST_SKIP() << "needs " << (what);                                        \
  } while (false)

#define SKIP_WITHOUT_NVRTC() SKIP_UNLESS_AVAILABLE(::tilewise::cuda::has_nvrtc(), "NVRTC")

/// For suites whose names start with Gpu.
#define SKIP_WITHOUT_GPU()                                                            \
  SKIP_UNLESS_AVAILABLE(::tilewise::cuda::has_gpu() && ::tilewise::cuda::has_nvrtc(), \
                        "an NVIDIA GPU and NVRTC")

#define SKIP_WITHOUT_HOPPER() \
  SKIP_WITHOUT_GPU();         \
  if (::tilewise::cuda::compute_capability(0) != 90) GTEST_SKIP() << "needs a Hopper GPU"
