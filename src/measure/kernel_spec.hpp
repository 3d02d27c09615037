#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "measure/elements.hpp"
#include "space/space.hpp"

namespace tilewise {

/// Where a buffer's content comes from.
struct Fill {
  enum class Kind : std::uint8_t { constant, random, generator, file };

  Kind kind = Kind::constant;
  /// The constant, or the upper end of a random range that starts at 0.
  Value value = 0;
  std::uint64_t seed = 0;
  /// Of the index `i` and the constants.
  std::optional<Expression> generator;
  std::filesystem::path file;
  /// Whether the specification gives it, rather than leaving the default zeros.
  bool is_stated = false;
};

struct KernelArgument {
  enum class Memory : std::uint8_t { scalar, vector, local, symbol };

  std::string name;
  ElementType type;
  Memory memory = Memory::vector;
  /// Whether it is copied to the `__constant__` or `__device__` variable of its name.
  bool fills_symbol = false;
  bool is_output = false;
  bool is_write_only = false;
  std::size_t count = 1;
  /// Local memory alone may be sized by the configuration.
  std::optional<Expression> local_count;
  /// A scalar's value, if each configuration has its own.
  std::optional<Expression> formula;
  Fill fill;

  std::size_t bytes() const { return count * type.lanes * type.bytes; }
};

struct LaunchShape {
  std::array<std::int64_t, 3> blocks{1, 1, 1};
  std::array<std::int64_t, 3> threads{1, 1, 1};
  std::int64_t shared_bytes = 0;
  /// One for each local argument.
  std::vector<std::int64_t> local_bytes;
};

/// A kernel and the way to launch it.
struct KernelProgram {
  std::string name;
  std::filesystem::path file;
  std::string source;

  struct Axis {
    Expression threads{"1"};
    /// The number of blocks is this divided by each divisor, rounded up.
    Expression extent{"1"};
    std::vector<Expression> divisors;
  };
  std::array<Axis, 3> axes;
  Expression shared_bytes{"0"};
  /// The places of those that it takes among the specification's arguments.
  std::vector<std::size_t> arguments;
};

struct OutputCheck {
  std::size_t argument = 0;
  /// Without it, the reference kernel gives the expected content.
  std::optional<Fill> expected;
  Tolerance tolerance;
};

/// A T1 KernelSpecification, in Kernel Tuner's dialect or KTT's.
struct KernelSpec {
  enum class Language : std::uint8_t { cuda, opencl, c, cpp, fortran };

  Language language = Language::cuda;
  int platform = 0;
  int device = 0;
  /// Of the T1 file.
  std::filesystem::path folder;
  /// Launched in this order, and timed as one.
  std::vector<KernelProgram> kernels;
  /// For a function that runs on the host. Empty for the language's usual one.
  std::string compiler;
  std::vector<std::string> compiler_options;
  std::vector<std::filesystem::path> include_folders;
  /// ProblemSize and the user's Constants.
  Variables constants;
  /// Those of them that the source must not see, since it has variables of their names.
  std::vector<std::string> not_macros;
  std::vector<KernelArgument> arguments;
  std::vector<OutputCheck> checks;
  /// What is launched in their place to give the expected outputs, if anything.
  std::vector<KernelProgram> reference;
  Variables reference_configuration;
  /// Whether the reference is other code, launched on a grid that was written for the tuned kernel.
  bool reference_borrows_grid = false;
  /// What is written here changes the experiment.
  std::string section_text;

  bool is_host_code() const { return language >= Language::c; }

  /// Throws InputError if a size cannot be worked out for this configuration.
  LaunchShape shape(const KernelProgram& kernel, const Variables& configuration) const;
  /// The source, after a `#define` for each parameter and constant.
  std::string configured_source(const KernelProgram& kernel, const Variables& configuration) const;
  /// The content of a buffer shaped like `argument`.
  std::string content(const KernelArgument& argument, const Fill& fill) const;
  /// That of a scalar with a formula. Throws InputError if that gives no number.
  std::string computed_content(const KernelArgument& argument,
                               const Variables& configuration) const;
};

/// Reads and checks the section, with the files that it names. Paths are relative to `folder`.
/// `constants` replace the section's own.
KernelSpec read_kernel_spec(const JsonView& section, const Space& space,
                            const std::filesystem::path& folder, const Variables& constants = {});

/// "scan + add": the names of the kernels.
std::string names_text(std::span<const KernelProgram> kernels);

}  // namespace tilewise
