#include "base/log.hpp"

#include <gtest/gtest.h>

namespace tilewise {
namespace {

TEST(Log, WarningIsOneLineOnStderr) {
  testing::internal::CaptureStderr();
  warn("{} of {} runs failed", 2, 5);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "tilewise: warning: 2 of 5 runs failed\n");
}

}  // namespace
}  // namespace tilewise
