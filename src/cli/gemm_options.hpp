#pragma once

// The options that the GEMM commands share.

#include "cli/command.hpp"
#include "ops/operation.hpp"
#include "tilewise/select.hpp"

namespace tilewise::cli {

/// What a problem is, apart from its sizes, and what limits its kernel.
class GemmOptions {
 public:
  void declare_kind(Command& command);

  Problem problem(const std::string& sizes) const;
  Constraints constraints() const;
  /// Whether any of the options is away from its default.
  bool is_changed() const;

 protected:
  Problem defaults() const;

 private:
  // These two take the options that need no parsing.
  Problem problem_;
  Constraints constraints_;
  std::string dtype_ = "bf16";
  std::optional<std::string> b_dtype_;
  std::optional<int> group_size_;
  bool zero_points_ = false;
  std::optional<int> top_k_;
  std::string a_layout_ = "row";
  std::string b_layout_ = "col";
  std::optional<std::string> out_dtype_;
  std::string epilogue_ = "none";
  std::string scaling_ = "none";
  std::string grouping_ = "none";

  std::optional<std::string> block_multiple_;
};

/// As above, with the problems given as arguments or in a file.
class ProblemOptions : public GemmOptions {
 public:
  void declare(Command& command);

  bool is_given() const { return !sizes_.empty() || file_; }
  /// With `any_m`, a file needs no column m.
  std::vector<Problem> problems(bool any_m = false) const;
  /// The same for any operation. The options that describe a GEMM go with no other.
  std::vector<ops::Task> tasks(const ops::Operation& operation, bool use_tuned = true) const;
  /// With no sizes.
  ops::Task kind(const ops::Operation& operation) const;

 private:
  std::vector<std::string> sizes_;
  std::optional<std::string> file_;
};

/// For the commands that need no GPU.
class DeviceOptions {
 public:
  void declare(Command& command);
  /// For the commands that a tuned winner matters to.
  void declare_no_tuned(Command& command);

  Device device() const { return name_ ? Device::named(*name_) : Device::local(); }
  bool use_tuned() const { return !no_tuned_; }

 private:
  std::optional<std::string> name_;
  bool no_tuned_ = false;
};

}  // namespace tilewise::cli
