#include <gtest/gtest.h>

#include "tools/bottleneck.h"

namespace ortlane {
namespace {

using namespace std::chrono_literals;

TEST(Limit, FollowsTheEvidenceToAnOptionThatIsNotYetSet) {
  struct Case {
    BottleneckData data;
    Options options;
    std::string_view start;
    std::string_view remedy;
  };
  const BottleneckData heavy{.on_gpu = true, .has_float32_outputs = true, .slowdown = 3.9};
  const std::vector<Case> cases{
      {{.slowdown = 3.9}, {}, "Arithmetic", "--device cuda"},
      {heavy, {}, "Arithmetic", "--precision fp16"},
      {heavy, {.precision = Precision::fp16}, "Arithmetic", "ortlane tune"},
      {{.on_gpu = true, .eager_share = 1, .slowdown = 3.9}, {}, "Arithmetic", "tensorrt"},
      {{.on_gpu = true, .eager_share = 1, .fallback = "it branches"}, {}, "Launching", "branches"},
      {{.on_gpu = true, .eager_share = 1}, {.graphs = Graphs::off}, "Launching", "--graphs auto"},
      {{.on_gpu = true, .copy_share = 0.6, .slowdown = 3.9}, {}, "Copies", "60%"},
      {{.on_gpu = true, .copy_share = 0.1, .slowdown = 1.1}, {}, "The fixed", "--max-batch, which"},
      {{.batch_rows = 1, .slowdown = 1.1}, {.max_batch = 8}, "The fixed", "more --callers"},
      {{.batch_rows = 8, .slowdown = 1.1}, {.max_batch = 8}, "The fixed", "larger --max-batch"},
      {{.padding_share = 0.5, .batch_rows = 4, .slowdown = 4}, {.max_batch = 8}, "Padding", "to 4"},
      {{.call_us = 2100, .batch_rows = 1}, {.max_batch = 8, .max_delay = 2ms}, "Waiting", "delay"},
      {{.on_gpu = true, .call_us = 8e4, .is_long = true, .eager_share = 1}, {}, "Arith", "80 ms"},
      {{.call_us = 900}, {}, "The run itself", "900 µs"}};
  for (const auto& [data, options, start, remedy] : cases) {
    const std::string sentence = describe_bottleneck(data, options);
    EXPECT_TRUE(sentence.starts_with(start)) << sentence;
    EXPECT_NE(sentence.find(remedy), std::string::npos) << sentence;
  }
}

}  // namespace
}  // namespace ortlane
