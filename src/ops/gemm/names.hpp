#pragma once

#include <string>
#include <string_view>

#include "tilewise/config.hpp"
#include "tilewise/problem.hpp"

namespace tilewise::gemm {

/// How files and the command line spell a DType, Layout, Activation, Scaling, Grouping, Packing,
/// ScaleType, Schedule, StoreMethod or Raster.
template <typename Enum>
std::string_view name_of(Enum value);

/// Ignores case, and knows usual synonyms such as "fp16". `what` names the text's place.
template <typename Enum>
Enum parse_name(std::string_view text, std::string_view what);

/// "none", or steps joined by underscores: "bias_gelu_residual".
std::string epilogue_text(const Epilogue& epilogue);
Epilogue parse_epilogue(std::string_view text, std::string_view what);

/// "MxNxK"
std::string size_text(const Problem& problem);
/// `base`, with the sizes that `text` gives.
Problem parse_size(std::string_view text, Problem base);

/// One line for people: the sizes, and what else isn't the default.
std::string describe(const Problem& problem);
std::string describe(const Config& config);

}  // namespace tilewise::gemm
