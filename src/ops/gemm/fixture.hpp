#pragma once

#include "ops/backend.hpp"
#include "ops/gemm/testbed.hpp"

namespace tilewise::gemm {

class Fixture final : public ops::Fixture {
 public:
  /// What the product is scaled by, from the next `lay_out` on.
  float alpha = 1;

  /// For GEMM's backends, which get no other kind.
  static const Fixture& from(const ops::Fixture& any) { return dynamic_cast<const Fixture&>(any); }

  void lay_out(const ops::Task& task, const Options& options) override;
  std::string check(const ops::Launch& launch, cuda::StreamHandle stream,
                    double budget) const override;
  std::vector<ops::Launch> peers() const override;

  const Workload& workload() const { return calls_.front().workload; }

  /// `run` takes a Call and a stream.
  template <typename Run>
  ops::Launch launch_with(const Run& run) const {
    return [this, run](cuda::StreamHandle stream, int number) {
      run(calls_[number % calls_.size()], stream);
    };
  }

 private:
  Testbed testbed_;
  Operands checked_;
  std::vector<Call> calls_;
};

}  // namespace tilewise::gemm
