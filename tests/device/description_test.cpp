#include "device/description.hpp"

#include "support/support.hpp"

namespace tilewise {
namespace {

std::string h100_with(const std::string& from, const std::string& to) {
  std::string json = device_json(find_device("h100"));
  return json.replace(json.find(from), from.size(), to);
}

TEST(DeviceDescription, EveryKnownOneSurvivesItsFile) {
  ASSERT_GE(known_devices().size(), 3);
  for (DeviceDescription device : known_devices()) {
    device.costs.clock_share = 0.5;
    const DeviceDescription read = parse_device(device_json(device), "file");
    EXPECT_EQ(device_json(read), device_json(device));
    EXPECT_EQ(read.costs, device.costs);
    EXPECT_EQ(read.resident_clusters(1, 1), device.sms);
  }
}

TEST(DeviceDescription, SaysWhereItsRatesComeFrom) {
  EXPECT_TRUE(find_device("H100").measured);
  EXPECT_FALSE(find_device("a100").measured);
}

TEST(DeviceDescription, OpensWithCostsThatThisReleaseLacks) {
  const std::string json =
      h100_with("\"rates\"", R"("costs": {"retired": 3, "clock_share": 0.5}, "rates")");
  EXPECT_EQ(parse_device(json, "gpu.json").costs.clock_share, 0.5);
}

TEST(DeviceDescription, FaultsNameTheirKey) {
  const auto parse = [](const std::string& from, const std::string& to) {
    return parse_device(h100_with(from, to), "gpu.json");
  };
  EXPECT_REJECTED(parse("\"format\": 1", "\"format\": 2"), "newer Tilewise");
  EXPECT_REJECTED(parse("\"sms\": 132", "\"sms\": 0"), "gpu.json: sms");
  EXPECT_REJECTED(parse("\"launch_us\"", "\"launch_ms\""), "launch_us");
  EXPECT_REJECTED(parse("\"clock_ghz\": ", "\"clock_ghz\": -"), "rates.clock_ghz");
  EXPECT_REJECTED(parse("[[132, 66", "[[132, 67"), "resident_clusters[0][1]");
  EXPECT_REJECTED(find_device("absent.json"), "absent.json");
  EXPECT_REJECTED(find_device("b300"), "expected one of a100");
}

}  // namespace
}  // namespace tilewise
