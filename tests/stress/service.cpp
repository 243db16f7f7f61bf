#include "stress/service.h"

#include <algorithm>

namespace ortlane::testing {

using namespace std::chrono_literals;

Subject Services::chain(const std::string& first, const std::string& second,
                        const Options& options) const {
  const Subject head = open(first, {.threads = 1});
  const Subject tail = open(second, {.threads = 1});
  const auto plain = [head = head.plain, tail = tail.plain](const Inputs& inputs) {
    const Output between_them = head(inputs).at(0);
    return tail({{between_them.name, between_them.value}});
  };
  return {Pipeline({head.model, tail.model}, options), plain};
}

std::vector<Service> Services::services(std::int64_t sizes) const {
  const auto rows = [=](Random& random) {
    return Inputs{{"x", floats({between(random, 1, sizes), 8})}};
  };
  // Either side of the size from which a tensor has a transfer of its own.
  const auto wide = [=](Random& random) {
    return Inputs{{"x", floats({between(random, 1, sizes), one_in(random, 4) ? 17'000 : 8})}};
  };
  const auto texts = [=](Random& random) {
    const Tensor mask =
        Tensor::empty(DType::float32, {between(random, 1, sizes), between(random, 1, 8)});
    std::ranges::fill(mask.values<float>(), 1.0F);
    return Inputs{{"x", floats({mask.shape()[0], mask.shape()[1], 4})}, {"mask", mask}};
  };
  const auto step = [](Random&) { return Inputs{{"x", floats({1, 8})}}; };
  const auto model = [this](const std::string& name, Options options, const auto& inputs) {
    options.threads = 1;
    return [=, this] { return Instance{open(name, options), inputs, !options.state.empty()}; };
  };
  const auto pipeline = [=, this](const Options& options) {
    return [=, this] { return Instance{chain("plus_one", "times_two", options), rows}; };
  };
  const std::map<std::string, std::string> state{{"s", "s_out"}};
  return {{"plans", model("affine", {.lanes = 2, .max_queue = 6}, wide)},
          {"eager", model("dense", {.graphs = Graphs::off}, rows), false},
          {"batches", model("dense", {.lanes = 2, .max_batch = 4}, rows)},
          {"delayed", model("dense", {.max_queue = 6, .max_batch = 8, .max_delay = 200us}, rows)},
          {"padded", model("masked", {.max_batch = 4, .pad = {{"T", {4, 8}}}}, texts)},
          {"pipeline", pipeline({})},
          {"batched pipeline", pipeline({.max_batch = 4})},
          {"state", model("accumulate", {.state = state}, step)},
          {"batched state", model("accumulate", {.max_batch = 4, .state = state}, step)}};
}

}  // namespace ortlane::testing
