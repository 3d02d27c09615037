#include <gmock/gmock.h>

#include <cstdlib>

#include "base/files.hpp"

int main(int argc, char** argv) {
  // Property tests are seeded, so that a failure repeats. Set RC_PARAMS to explore further.
  setenv("RC_PARAMS", "seed=1", /*overwrite=*/0);
  // Tests leave the user's own cache and data alone. Set TILEWISE_CACHE_DIR to keep their kernels.
  const tilewise::TempDir home;
  setenv("XDG_CACHE_HOME", (home / "cache").c_str(), /*overwrite=*/1);
  setenv("XDG_DATA_HOME", (home / "data").c_str(), /*overwrite=*/1);
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
