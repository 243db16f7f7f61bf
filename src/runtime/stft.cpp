#include "runtime/stft.h"

#include <algorithm>
#include <array>

#include "core/text.h"
#include "onnx/proto.h"
#include "onnx/structure.h"
#include "runtime/ort_values.h"
#include "runtime/session_options.h"
#include "threads/worker_pool.h"

namespace ortlane {
namespace {

// The frames of this many samples take far longer than it takes to start a thread.
constexpr std::int64_t kSamplesForAThread = 4096;

/// Its ports have the names of the operator's, and any shapes.
std::string stft_model(const StftSettings& settings) {
  using wire::bytes_field;
  using wire::integer_field;
  const auto port = [](const char* name, DType dtype) {
    const auto element = integer_field(proto::kTypeElement, static_cast<std::uint64_t>(dtype));
    return bytes_field(proto::kPortName, name) +
           bytes_field(proto::kPortType, bytes_field(proto::kTypeTensor, element));
  };
  std::string graph = bytes_field(proto::kGraphName, "stft") +
                      bytes_field(proto::kGraphOutput, port("output", DType::float32));
  std::string node =
      bytes_field(proto::kNodeOperator, "STFT") + bytes_field(proto::kNodeOutput, "output") +
      bytes_field(proto::kNodeAttribute,
                  bytes_field(proto::kAttributeName, "onesided") +
                      integer_field(proto::kAttributeInteger, settings.onesided ? 1 : 0) +
                      integer_field(proto::kAttributeType, proto::kIntegerType));
  const auto add_input = [&](const char* name, DType dtype, bool is_given) {
    node += bytes_field(proto::kNodeInput, is_given ? name : "");
    if (is_given) graph += bytes_field(proto::kGraphInput, port(name, dtype));
  };
  add_input("signal", DType::float32, true);
  add_input("frame_step", DType::int64, true);
  add_input("window", DType::float32, settings.has_window);
  add_input("frame_length", DType::int64, settings.length.has_value());
  return model_around(graph + bytes_field(proto::kGraphNode, node));
}

class ThreadedStft {
 public:
  ThreadedStft(const StftSettings& settings, int threads) : settings_(settings), threads_(threads) {
    const auto options = ort::session_options({.threads = 1});
    // The kernel allocates for each frame, and the threads would contend for an arena's lock.
    ort::check(ort::api().DisableCpuMemArena(options.get()));
    ort::check(ort::api().DisableMemPattern(options.get()));
    const std::string model = stft_model(settings);
    session_ = ort::create_session(ModelSource::from_bytes(model), options.get());
  }

  Shape output_shape(Feeds feeds) const {
    const Shape& signal = feeds[0].shape();
    const std::int64_t length = frame_length(feeds);
    if (signal.size() < 2 || length < 1 || signal[1] < length) {
      fail(ErrorCode::runtime, "STFT cannot take frames of {} samples from a signal of {}.", length,
           describe(signal));
    }
    return {signal[0], (signal[1] - length) / settings_.step + 1,
            settings_.onesided ? length / 2 + 1 : length, 2};
  }

  void compute(Feeds feeds, float* output) const {
    const Shape shape = output_shape(feeds);
    const std::int64_t frames = shape[1];
    const std::int64_t total = shape[0] * frames;
    const std::int64_t threads =
        std::clamp<std::int64_t>(total * frame_length(feeds) / kSamplesForAThread, 1, threads_);
    parallel_for(threads, [&](std::int64_t thread) {
      const std::int64_t end = total * (thread + 1) / threads;
      for (std::int64_t at = total * thread / threads; at < end;) {
        const std::int64_t count = std::min(end - at, frames - at % frames);
        transform(feeds, at / frames, at % frames,
                  TensorView(output + at * shape[2] * 2, {1, count, shape[2], 2}));
        at += count;
      }
    });
  }

 private:
  std::int64_t frame_length(Feeds feeds) const {
    return settings_.length.value_or(static_cast<std::int64_t>(feeds.back().size()));
  }

  /// Fills `into` with the spectra of one row's frames, from `first` on.
  void transform(Feeds feeds, std::int64_t row, std::int64_t first, const TensorView& into) const {
    Shape shape = feeds[0].shape();
    const auto components = static_cast<std::int64_t>(feeds[0].size()) / shape[0] / shape[1];
    const float* start =
        feeds[0].values<float>().data() + (row * shape[1] + first * settings_.step) * components;
    shape[0] = 1;
    shape[1] = (into.shape()[1] - 1) * settings_.step + frame_length(feeds);

    std::vector<const char*> names;
    std::vector<const OrtValue*> inputs;
    std::vector<ort::Owned<OrtValue>> owned;
    const auto add = [&](const char* name, const TensorView& tensor) {
      names.push_back(name);
      inputs.push_back(owned.emplace_back(ort::to_ort(tensor)).get());
    };
    add("signal", TensorView(start, shape));
    add("frame_step", TensorView(&settings_.step, {}));
    if (settings_.has_window) add("window", feeds[1]);
    if (settings_.length) add("frame_length", TensorView(&*settings_.length, {}));
    const char* const name = "output";
    OrtValue* output = owned.emplace_back(ort::to_ort(into)).get();
    ort::check(ort::api().Run(session_.get(), nullptr, names.data(), inputs.data(), inputs.size(),
                              &name, 1, &output));
  }

  StftSettings settings_;
  int threads_;
  ort::Owned<OrtSession> session_;
};

}  // namespace

KernelOp stft_on_threads(const StftSettings& settings, int threads) {
  const auto stft = std::make_shared<const ThreadedStft>(settings, threads);
  return {.kernel = {},
          .check = [stft](Feeds feeds) { return stft->output_shape(feeds); },
          .compute =
              [stft](Feeds feeds, void* output, const Launch& /*launch*/) {
                stft->compute(feeds, static_cast<float*>(output));
              },
          .on_host = true};
}

}  // namespace ortlane
