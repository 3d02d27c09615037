#pragma once

// What the norms' and attention's families share: a kernel is a few integers, selection can rate
// all of them, and their binaries are few enough to be built in.

#include "cuda/kernel.hpp"
#include "ops/backend.hpp"

namespace tilewise::ops {

class SmallFamily : public Family {
 public:
  using Family::Family;

  /// The kernels that are worth rating. They need not be legal.
  virtual std::vector<Kernel> space(const Task& task, const DeviceDescription& device) const = 0;
  /// In the order of the operation's names.
  virtual std::vector<double> features(const Task& task, const Kernel& kernel,
                                       const DeviceDescription& device) const = 0;

  /// One for each binary.
  virtual std::vector<Job> binaries() const = 0;
  virtual std::string source(const Job& job) const = 0;
  cuda::CompileRequest request(const Job& job) const;

  std::vector<Kernel> kernels_in(const Table& table) const final;
  std::string cells(const Kernel& kernel) const final;
  std::vector<Rated> shortlist(const Task& task, const DeviceDescription& device,
                               Familiar familiar) const final;
  std::vector<Rated> scan(const Task& task, const DeviceDescription& device, Familiar familiar,
                          std::size_t count) const final;
  std::vector<Rated> prospects(const Task& task, const DeviceDescription& device,
                               Random& random) const final;
  ranking::Rows rows(const Task& task, std::span<const Kernel> kernels,
                     const DeviceDescription& device,
                     std::span<const std::size_t> columns) const final;
};

/// What such a family's backend asks of its operation's fixture.
class SmallFixture : public Fixture {
 public:
  /// The one that is laid out.
  virtual Task task() const = 0;
  virtual Launch launch(const Kernel& kernel, const cuda::SharedModule& module,
                        const DeviceDescription& device) const = 0;
};

/// For a source that includes any of the kernels' headers but a GEMM family's own.
cuda::CompileRequest small_request(const std::string& name, std::string source,
                                   int compute_capability);

/// Why such a family can't run on the GPU, or with the type. Null if it can.
const char* small_refusal(DType dtype, const DeviceDescription& device);

/// Whether vectors of 16-bit elements at these strides all start on 16 bytes. Null counts.
bool starts_on_units(const void* data, std::initializer_list<std::int64_t> strides = {});

/// Rounded up to four significant bits, so that a size that grows by one is seldom selected for.
std::int64_t coarsened(std::int64_t size);

/// Blocks of this size that an SM holds at once, if its registers hold so many threads.
int blocks_per_sm(const DeviceDescription& device, int threads, int shared_bytes,
                  int register_threads);

}  // namespace tilewise::ops
