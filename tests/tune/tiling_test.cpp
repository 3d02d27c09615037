#include "tune/sizes/tiling.hpp"

#include <gtest/gtest.h>

namespace tilewise::search {
namespace {

/// With each parameter at its value, of a space in which it may also be 1.
SizedRows rows_for(const Variables& size, const Variables& settings, std::string_view device) {
  std::vector<Parameter> parameters;
  Configuration configuration;
  for (const auto& [name, value] : settings) {
    parameters.push_back(Parameter::choice(name, {1, value}));
    configuration.push_back(value);
  }
  Tiling tiling(Space(parameters), {&size, 1});
  tiling.set_device(device);
  SizedRows rows;
  tiling.describe(size, configuration, rows);
  EXPECT_EQ(rows.shape.values.size(), tiling.shapes());
  EXPECT_EQ(rows.waste.values.size(), tiling.wastes());
  return rows;
}

TEST(Tiling, CountsWavesFromTheNamesOfTiles) {
  const auto waste_of_waves = [](int m, std::string_view device = "NVIDIA H100 80GB HBM3") {
    const Variables settings{
        {"BLOCK_M", 64}, {"GROUP_M", 8}, {"BN", 128}, {"tile_k", 32}, {"SPLIT_K", 2}};
    return rows_for({{"M", m}, {"N", 768}, {"K", 4096}}, settings, device).waste.values.back();
  };
  // 11 × 6 tiles in two parts are a block for each of the 132 SMs.
  EXPECT_EQ(waste_of_waves(11 * 64), 0);
  EXPECT_GT(waste_of_waves((11 * 64) + 1), waste_of_waves(10 * 64));
  EXPECT_GT(waste_of_waves(10 * 64), 0);
  EXPECT_EQ(waste_of_waves(10 * 64, "an unknown device"), 0);
}

TEST(Tiling, ForecastsOnlyProductsOnKnownGpus) {
  const Space space({Parameter::choice("BK", {32, 64}), Parameter::choice("BM", {16, 128}),
                     Parameter::choice("BN", {16, 128})});
  const Variables small{{"M", 64}, {"N", 256}, {"K", 4096}};
  const Variables large{{"M", 4096}, {"N", 4096}, {"K", 4096}};
  const Variables flat{{"M", 64}, {"N", 256}};
  Tiling product(space, {&small, 1});
  Tiling plane(space, {&flat, 1});
  EXPECT_FALSE(product.has_forecast());
  for (Tiling* tiling : {&product, &plane}) tiling->set_device("NVIDIA H100 80GB HBM3");
  EXPECT_TRUE(product.has_forecast());
  EXPECT_FALSE(plane.has_forecast());
  EXPECT_LT(product.forecast(small, {64, 16, 16}), product.forecast(small, {64, 128, 128}));
  EXPECT_GT(product.forecast(large, {64, 16, 16}), product.forecast(large, {64, 128, 128}));
}

TEST(Tiling, SaysNothingOfOtherNames) {
  const SizedRows rows = rows_for({{"N", 1000}}, {{"ROWS", 64}, {"COLUMN", 128}}, "");
  EXPECT_TRUE(rows.shape.values.empty());
  EXPECT_TRUE(rows.waste.values.empty());
}

}  // namespace
}  // namespace tilewise::search
