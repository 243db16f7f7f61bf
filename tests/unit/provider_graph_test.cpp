// The checks around a provider's own graph, on a provider whose graph is made to be faulty.
// tests/python/test_bound_providers.py runs the real ones.

#include <cstring>

#include "exec/executor.h"
#include "support/fixture.h"

namespace ortlane::testing {
namespace {

/// Its handles are the addresses of host tensors.
class FakeProviderDevice final : public ProviderDevice {
 public:
  Location location() const override { return {Location::Kind::webgpu, 0}; }
  std::size_t total_bytes() const override { return 0; }

  static Tensor content_of(const TensorView& tensor) {
    return {TensorView(tensor.data(), tensor.dtype(), tensor.shape()), nullptr};
  }

 private:
  Tensor allocate_bytes(std::size_t bytes) override {
    const Tensor memory = Tensor::empty(DType::uint8, {static_cast<std::int64_t>(bytes)});
    return {TensorView(memory.data(), DType::uint8, memory.shape(), location()), memory.storage()};
  }
  Tensor download_bytes(const TensorView& from) override {
    return Tensor::copy_of(content_of(from).view());
  }
  void write_bytes(const TensorView& from, const Tensor& to) override {
    std::memcpy(to.data(), from.data(), from.size_bytes());
  }
  void finish() override {}
};

/// y = x. If it `is_stale`, its graph keeps the input that it was captured on.
class CopyingStage final : public Stage {
 public:
  CopyingStage(ProviderDevice& device, bool is_stale) : device_(device), is_stale_(is_stale) {
    const auto port = [](const char* name) {
      Port made;
      made.name = name;
      made.dtype = DType::float32;
      return made;
    };
    signature_.inputs = {port("x")};
    signature_.outputs = {port("y")};
  }

  const Signature& signature() const override { return signature_; }
  Device* device() const override { return nullptr; }
  ProviderDevice* provider_device() const override { return &device_; }
  const CaptureRules& capture_rules() const override { return rules_; }
  std::vector<Value> run(const Request& request) override {
    return {Tensor::copy_of(request.feeds[0]->tensor())};
  }
  std::unique_ptr<Session> open_on(StreamHandle /*stream*/) override { return nullptr; }
  std::unique_ptr<Session> open_with_graph(const Request& /*like*/) override {
    return std::make_unique<GraphSession>(*this);
  }

 private:
  class GraphSession final : public Session {
   public:
    explicit GraphSession(const CopyingStage& stage) : stage_(stage) {}
    const Signature& signature() const override { return stage_.signature_; }
    Placement placement() const override { return {}; }
    std::vector<Value> run(const Request& request) override {
      if (!stage_.is_stale_ || input_.size() == 0) {
        input_ = stage_.device_.download(request.feeds[0]->tensor());
      }
      stage_.device_.copy(input_.view(), *request.fetches[0].into);
      return {*request.fetches[0].into};
    }

   private:
    const CopyingStage& stage_;
    Tensor input_;
  };

  ProviderDevice& device_;
  bool is_stale_;
  Signature signature_;
  CaptureRules rules_{.not_capturable_reason = {}, .feeds = {FeedRole::device}};
};

/// Warms up on `first`, and then checks five calls. Returns what the runner reports.
Report serve(bool is_stale, const Tensor& first) {
  FakeProviderDevice device;
  const auto runner = provider_executor(std::make_shared<CopyingStage>(device, is_stale),
                                        std::make_shared<ProviderContext>(device), {});
  const Inputs example{{"x", first}};
  runner->warm_up(check_request(runner->signature(), device.location(), example, {}));
  for (int call = 0; call < 5; ++call) {
    const Tensor x = floats(first.shape());
    const Inputs inputs{{"x", x}};
    const auto values =
        runner->run(check_request(runner->signature(), device.location(), inputs, {}));
    EXPECT_TRUE(same(values.at(0).tensor(), x));
  }
  Report report;
  runner->describe(report);
  runner->count(report.stats);
  return report;
}

TEST(ProviderGraphs, ASoundOneIsReplayed) {
  EXPECT_EQ(serve(false, floats({4})).stats.graph_replays, 5U);
}

TEST(ProviderGraphs, AStaleOneIsRefusedEvenWhenWarmedUpOnZeros) {
  for (const Tensor& first : {floats({4}), zero_tensor(DType::float32, {4})}) {
    const Report report = serve(true, first);
    EXPECT_EQ(report.stats.graph_replays, 0U);
    EXPECT_EQ(report.stats.captures_failed, 1U);
    EXPECT_NE(report.fallbacks.at(0).reason.find("disagreed"), std::string::npos);
  }
}

}  // namespace
}  // namespace ortlane::testing
