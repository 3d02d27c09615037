#include "support/gpu.hpp"

#include <bit>
#include <thread>

#include "cuda/buffer.hpp"
#include "cuda/cublaslt.hpp"
#include "cuda/kernel.hpp"
#include "cuda/stream.hpp"
#include "support/support.hpp"

namespace tilewise::cuda {
namespace {

using testing::Each;

constexpr const char* add_source = R"(
extern "C" __global__ void add(int* values, int amount) {
  values[blockIdx.x * blockDim.x + threadIdx.x] += amount;
})";

constexpr const char* cluster_source = R"(
extern "C" __global__ void cluster_size(unsigned* sizes) {
  extern __shared__ unsigned staged[];
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("mov.u32 %0, %%cluster_nctarank;" : "=r"(staged[40000]));
  sizes[blockIdx.x] = staged[40000];
})";

CompiledKernel compiled_here(const char* source) {
  return compile({.source = source, .architecture = device_architecture(current_device())});
}

TEST(KernelSources, Compile) {
  SKIP_WITHOUT_NVRTC();
  EXPECT_EQ(compile({.source = add_source, .architecture = "sm_80"}).lowered_name, "add");
  EXPECT_EQ(compile({.source = cluster_source, .architecture = "sm_90a"}).lowered_name,
            "cluster_size");
}

TEST(GpuDriver, DescribesTheDeviceFromAnyThread) {
  SKIP_WITHOUT_GPU();
  EXPECT_NE(device_name(0), "");
  EXPECT_GT(free_memory_bytes(), 0);
  const Stream stream;
  const std::uint64_t id = context_id(current_context());
  std::jthread([&] {
    EXPECT_EQ(context_id(context_of(stream.get())), id);
    EXPECT_EQ(device_of(context_of(stream.get())), 0);
    EXPECT_EQ(context_of(nullptr), primary_context(0));
  }).join();
  EXPECT_THAT(test::error_of<DriverError>([] { DeviceBuffer(std::size_t{1} << 45); }),
              testing::HasSubstr("out of memory"));
}

TEST(GpuKernel, LoadsAndLaunchesDuringACapture) {
  SKIP_WITHOUT_GPU();
  const CompiledKernel compiled = compiled_here(add_source);
  const auto values = DeviceBuffer::copy_of(std::vector<int>(128, 1));
  const Stream stream;
  std::optional<Kernel> kernel;
  const auto enqueue = [&] {
    EXPECT_TRUE(is_capturing(stream.get()));
    const ScopedContext scope(context_of(stream.get()));
    kernel.emplace(compiled, KernelOptions{.shared_bytes = 1024});
    kernel->launch({.grid = {2}, .block = {64}, .stream = stream.get()}, values.data(), 3);
  };
  const Graph graph(stream.get(), enqueue, CaptureMode::global);
  graph.launch(stream.get());
  graph.launch(stream.get());
  ASSERT_TRUE(stream.wait_for(10));
  EXPECT_THAT(values.to_vector<int>(), Each(7));
  EXPECT_EQ(kernel->attribute(FunctionAttribute::num_regs), compiled.resources.registers);
}

TEST(GpuKernel, AFailedCaptureLeavesTheStreamUsable) {
  SKIP_WITHOUT_GPU();
  const Stream stream;
  EXPECT_REJECTED(Graph(stream.get(), [] { throw InputError("no launch"); }), "no launch");
  EXPECT_FALSE(is_capturing(stream.get()));
}

TEST(GpuKernel, LaunchesDependentClustersWithLargeSharedMemory) {
  SKIP_WITHOUT_HOPPER();
  constexpr unsigned shared_bytes = 200 * 1024;
  const Kernel kernel(compiled_here(cluster_source), {.shared_bytes = shared_bytes});
  const DeviceBuffer sizes(8 * sizeof(unsigned));
  const Launch launch{.grid = {8}, .cluster = {4}, .shared_bytes = shared_bytes, .dependent = true};
  kernel.launch(launch, sizes.data());
  EXPECT_THAT(sizes.to_vector<unsigned>(), Each(4));
  EXPECT_EQ(kernel.resident_blocks_per_sm(1, shared_bytes), 1);
  const int sms = device_attribute(0, DeviceAttribute::multiprocessor_count);
  EXPECT_GT(kernel.resident_clusters(launch), sms / 8);
  EXPECT_LE(kernel.resident_clusters(launch), sms / 4);
}

/// A BF16 matrix of -1, 0 and 1, whose products are exact, with 8 elements of padding on each line.
class SmallMatrix {
 public:
  SmallMatrix(int rows, int columns, bool row_major)
      : row_major_(row_major),
        ld_((row_major ? columns : rows) + 8),
        bits_(static_cast<std::size_t>(ld_) * (row_major ? rows : columns)) {
    for (std::size_t i = 0; i < bits_.size(); ++i) {
      const auto value = static_cast<float>(i * i % 101 % 3) - 1;
      bits_[i] = std::bit_cast<std::uint32_t>(value) >> 16;
    }
    device_ = DeviceBuffer::copy_of(bits_);
  }

  lt::Matrix layout() const { return {.ld = ld_}; }
  void* data() const { return device_.data(); }
  void download() { bits_ = device_.to_vector<std::uint16_t>(); }

  float at(int row, int column) const {
    const std::uint32_t bits = bits_[row_major_ ? row * ld_ + column : column * ld_ + row];
    return std::bit_cast<float>(bits << 16);
  }

 private:
  bool row_major_;
  int ld_;
  std::vector<std::uint16_t> bits_;
  DeviceBuffer device_;
};

void check_every_pick(bool a_row_major, bool b_row_major, std::size_t workspace_bytes) {
  constexpr int m = 24;
  constexpr int n = 40;
  constexpr int k = 56;
  const SmallMatrix a(m, k, a_row_major);
  const SmallMatrix b(k, n, b_row_major);
  const SmallMatrix c(m, n, true);
  const DeviceBuffer workspace(workspace_bytes);
  const Stream stream;
  const lt::Matmul matmul({m, n, k, lt::DataType::bf16, a_row_major, b_row_major, a.layout(),
                           b.layout(), c.layout(), c.layout(), workspace_bytes});
  for (std::size_t pick = 0; pick < matmul.picks(); ++pick) {
    SmallMatrix d(m, n, true);
    const lt::Operands operands{a.data(), b.data(), c.data(), d.data(), 2, -1, workspace.data()};
    const Graph graph(stream.get(), [&] { matmul.run(pick, operands, stream.get()); });
    graph.launch(stream.get());
    d.download();
    for (int i = 0; i < m * n; ++i) {
      float sum = 0;
      for (int j = 0; j < k; ++j) sum += a.at(i / n, j) * b.at(j, i % n);
      ASSERT_EQ(d.at(i / n, i % n), 2 * sum - c.at(i / n, i % n)) << "pick " << pick;
    }
  }
}

TEST(GpuCublasLt, EveryPickIsRightInEveryLayout) {
  SKIP_WITHOUT_GPU();
  SKIP_UNLESS_AVAILABLE(lt::available(), "cuBLASLt");
  for (const bool a_row_major : {true, false}) {
    for (const bool b_row_major : {true, false}) {
      for (const std::size_t workspace_bytes : {std::size_t{0}, 32 * mebibyte}) {
        check_every_pick(a_row_major, b_row_major, workspace_bytes);
      }
    }
  }
}

TEST(CublasLt, LoadsWithoutAGpu) {
  SKIP_UNLESS_AVAILABLE(lt::available(), "cuBLASLt");
  EXPECT_THAT(lt::version(), testing::MatchesRegex("1[23]\\.[0-9]+\\.[0-9]+"));
}

TEST(CublasLt, AlignmentStopsAt256) {
  alignas(256) const char bytes[256] = {};
  EXPECT_EQ(lt::alignment_of(nullptr), 256);
  EXPECT_EQ(lt::alignment_of(&bytes[48]), 16);
}

}  // namespace
}  // namespace tilewise::cuda
