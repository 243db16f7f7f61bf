// The time of one call from C++ and from C, on a model that does next to nothing. The other
// languages' benchmarks read its lines: LANGUAGE PATH MICROSECONDS.
// Usage: call_cost one_node.onnx DEVICE

#include <ortlane/ortlane.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <memory>
#include <ortlane/ortlane.hpp>
#include <vector>

namespace {

constexpr int kRounds = 41;
constexpr int kCallsInARound = 2000;
constexpr double kMaxAddedMicroseconds = 3;
constexpr std::array<std::int64_t, 2> kShape{1, 8};

/// Runs the model with this first element, and returns the first element of the answer.
using Call = std::function<float(float)>;

struct Calls {
  Call run;
  Call slot;  ///< With `into`.
};

Calls from_cpp(const char* path, const char* device) {
  const auto model = ortlane::Model::load(path, {.device = device, .threads = 1});
  const ortlane::Shape shape(kShape.begin(), kShape.end());
  model.warm_up_shapes({{"x", shape}});
  const auto slot = std::make_shared<ortlane::Slot>(model.slot({{"x", shape}}));
  const ortlane::RunOptions options{.into = {{"y", model.buffer(ortlane::DType::float32, shape)}}};
  return {[=](float first) {
            const std::array<float, 8> x{first};
            return model.run({{"x", ortlane::TensorView(x, shape)}})["y"].values<float>()[0];
          },
          [=, x = slot->input("x").values<float>()](float first) {
            x[0] = first;
            slot->run({}, options);
            return options.into[0].tensor.values<float>()[0];
          }};
}

void check(ortlane_error* error) {
  if (error != nullptr) throw std::runtime_error(ortlane_error_message(error));
}

/// Its handles last until the program ends.
Calls from_c(const char* path, const char* device) {
  ortlane_options* options = nullptr;
  check(ortlane_options_new(&options));
  check(ortlane_options_set(options, "device", device));
  check(ortlane_options_set(options, "threads", "1"));
  ortlane_model* model = nullptr;
  check(ortlane_model_load(path, options, &model));
  ortlane_options_free(options);

  const ortlane_named_shape shape{"x", kShape.data(), kShape.size()};
  check(ortlane_model_warm_up_shapes(model, &shape, 1, nullptr));
  ortlane_slot* slot = nullptr;
  const ortlane_outputs* buffers = nullptr;
  ortlane_value* y = nullptr;
  ortlane_value_info y_info{};
  check(ortlane_model_slot(model, &shape, 1, &slot));
  check(ortlane_slot_inputs(slot, &buffers));
  check(ortlane_model_buffer(model, ORTLANE_FLOAT32, kShape.data(), kShape.size(), &y));
  check(ortlane_value_describe(y, &y_info));

  return {[=](float first) {
            const std::array<float, 8> x{first};
            const ortlane_input input{"x",           x.data(),        sizeof x, kShape.data(),
                                      kShape.size(), ORTLANE_FLOAT32, {},       nullptr};
            ortlane_outputs* out = nullptr;
            check(ortlane_model_run(model, &input, 1, nullptr, &out));
            const float answer = *static_cast<const float*>(out->items[0].info.data);
            ortlane_outputs_free(out);
            return answer;
          },
          [=](float first) {
            *static_cast<float*>(buffers->items[0].info.data) = first;
            const ortlane_destination into{"y", y};
            ortlane_run_options how{};
            how.size = sizeof how;
            how.into = &into;
            how.into_count = 1;
            check(ortlane_slot_run(slot, ORTLANE_ALL_ROWS, &how, nullptr));
            return *static_cast<const float*>(y_info.data);
          }};
}

double microseconds_a_call(const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  for (int index = 1; index <= kCallsInARound; ++index) {
    const auto x = static_cast<float>(index);
    if (call(x) != -x) throw std::runtime_error("An answer is wrong.");
  }
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  return time.count() / kCallsInARound;
}

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// Alternates the two, so that drift in the machine hits them alike. Returns whether C keeps up.
bool compare(const char* path, const Call& cpp, const Call& c) {
  std::vector<double> cpp_times;
  std::vector<double> c_times;
  for (int round = 0; round < kRounds; ++round) {
    cpp_times.push_back(microseconds_a_call(cpp));
    c_times.push_back(microseconds_a_call(c));
  }
  const double added = median(c_times) - median(cpp_times);
  std::printf("cpp %s %.2f\nc %s %.2f\n", path, median(cpp_times), path, median(c_times));
  std::printf("# C adds %.2f us, of the %.0f allowed\n", added, kMaxAddedMicroseconds);
  return added <= kMaxAddedMicroseconds;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const Calls cpp = from_cpp(argv[1], argv[2]);
  const Calls c = from_c(argv[1], argv[2]);
  const bool run_keeps_up = compare("run", cpp.run, c.run);
  return compare("slot", cpp.slot, c.slot) && run_keeps_up ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
