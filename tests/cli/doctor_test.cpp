#include <fmt/format.h>

#include <map>

#include "base/files.hpp"
#include "base/table.hpp"
#include "support/gpu.hpp"
#include "support/support.hpp"

namespace tilewise::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class DoctorCommand : public testing::Test {
 protected:
  /// Each check's state and detail, as "ok: ...".
  std::map<std::string, std::string> examine(std::map<std::string, std::string> environment) {
    environment.emplace("TILEWISE_CACHE_DIR", folder / "cache");
    environment.emplace("TILEWISE_PYTHON", "false");
    result = run_tilewise({"doctor", "--format", "csv"}, environment, folder.path());
    const Table table = Table::parse(result.out, "stdout");
    std::map<std::string, std::string> findings;
    for (std::size_t row = 0; row < table.rows(); ++row) {
      findings[std::string(table.text(row, 0))] =
          fmt::format("{}: {}", table.text(row, 1), table.text(row, 2));
    }
    return findings;
  }

  TempDir folder;
  RunResult result;
};

TEST_F(DoctorCommand, GoesOnWithoutAGpuAndFails) {
  auto findings = examine({{"CUDA_VISIBLE_DEVICES", ""}});
  EXPECT_THAT(findings["driver"], StartsWith("fault: this needs an NVIDIA GPU"));
  EXPECT_FALSE(findings.contains("GEMM"));
  EXPECT_EQ(findings["cache"], "ok: " + (folder / "cache").string());
  EXPECT_TRUE(std::filesystem::is_empty(folder / "cache"));
  EXPECT_EQ(result.status.code, 1);
}

TEST_F(DoctorCommand, SaysWhatToDoAboutWhatIsMissing) {
  write_file(folder / "file", "");
  auto findings = examine({{"CUDA_VISIBLE_DEVICES", ""},
                           {"TILEWISE_CACHE_DIR", folder / "file/cache"},
                           {"TILEWISE_NVRTC", folder / "absent"}});
  EXPECT_THAT(findings["cache"], HasSubstr("set TILEWISE_CACHE_DIR to a writable folder"));
  EXPECT_THAT(findings["NVRTC"], StartsWith("warning: TILEWISE_NVRTC is"));
  EXPECT_THAT(findings["Python package"], HasSubstr("install it there with pip"));
}

using GpuDoctorCommand = DoctorCommand;

TEST_F(GpuDoctorCommand, RunsAGemm) {
  SKIP_WITHOUT_GPU();
  EXPECT_THAT(examine({})["GEMM"], StartsWith("ok: 128x128x128 in BF16 is exact"));
  EXPECT_EQ(result.status.code, 0) << result.err;
}

}  // namespace
}  // namespace tilewise::test
