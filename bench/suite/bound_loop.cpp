#include "baselines.h"
#include "runtime/ort_values.h"
#include "runtime/session_options.h"

namespace ortlane {
namespace {

using ort::api;
using ort::check;

struct Decoder {
  struct Result {
    std::string name;
    std::string feeds;  ///< Empty unless it is state.
    const OrtMemoryInfo* place;
  };

  ort::Owned<OrtSession> session;
  std::vector<Result> results;
};

class Loop {
 public:
  Loop(std::shared_ptr<const Decoder> decoder, Inputs start)
      : decoder_(std::move(decoder)),
        start_(std::move(start)),
        binding_(ort::make<OrtIoBinding>(api().CreateIoBinding, decoder_->session.get())) {
    bind(start_);
  }

  Outputs step(const Inputs& inputs) {
    bind(inputs);
    // Anew for each step, or the last step's values would be taken for buffers to fill.
    for (const auto& result : decoder_->results) {
      check(api().BindOutputToDevice(binding_.get(), result.name.c_str(), result.place));
    }
    check(api().RunWithBinding(decoder_->session.get(), nullptr, binding_.get()));

    OrtValue** values = nullptr;
    std::size_t count = 0;
    check(api().GetBoundOutputValues(binding_.get(), ort::default_allocator(), &values, &count));
    const ort::Allocated<OrtValue*> list(values);
    std::vector<Output> outputs;
    for (std::size_t index = 0; index < count; ++index) {
      ort::Owned<OrtValue> value(values[index]);
      const auto& result = decoder_->results.at(index);
      if (result.feeds.empty()) {
        outputs.push_back({result.name, ort::from_ort(std::move(value))});
      } else {
        check(api().BindInput(binding_.get(), result.feeds.c_str(), value.get()));
      }
    }
    return Outputs(std::move(outputs));
  }

 private:
  /// ONNX Runtime copies a host input to the device as it is bound.
  void bind(const Inputs& inputs) const {
    for (const Input& input : inputs) {
      check(
          api().BindInput(binding_.get(), input.name().c_str(), ort::to_ort(input.tensor()).get()));
    }
  }

  std::shared_ptr<const Decoder> decoder_;
  Inputs start_;  ///< On the CPU, the binding reads it in place.
  ort::Owned<OrtIoBinding> binding_;
};

}  // namespace

StartLoop bound_loop_baseline(const std::filesystem::path& file, Device* device,
                              const std::map<std::string, std::string>& state) {
  const Location location = device != nullptr ? device->location() : Location::cpu();
  const auto options = ort::session_options({});
  if (device != nullptr)
    ort::append_cuda(options.get(), ort::cuda_settings({}, location.index), {});
  const auto decoder = std::make_shared<Decoder>();
  decoder->session = ort::create_session(ModelSource::from_file(file), options.get());
  for (const Port& port : ort::read_signature(decoder->session.get()).outputs) {
    decoder->results.push_back({port.name, "", ort::memory_info(Location::cpu())});
    for (const auto& [input, output] : state) {
      if (output == port.name)
        decoder->results.back() = {output, input, ort::memory_info(location)};
    }
  }
  return [decoder](const Inputs& start) -> RunFunction {
    return [loop = std::make_shared<Loop>(decoder, start)](const Inputs& inputs) {
      return loop->step(inputs);
    };
  };
}

}  // namespace ortlane
