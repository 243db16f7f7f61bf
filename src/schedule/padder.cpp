#include "schedule/padder.h"

#include "schedule/delivery.h"

namespace ortlane {
namespace {

class Padder final : public RunnerWrapper {
 public:
  Padder(std::unique_ptr<Runner> inner, Padding padding, TensorCopier copier)
      : RunnerWrapper(std::move(inner)), padding_(std::move(padding)), copier_(std::move(copier)) {}

  std::vector<Value> run(const Request& request) override {
    const auto sizes = padding_.sizes_for(request);
    if (Padding::changes_nothing(sizes)) return inner().run(request);
    Inputs inputs;
    const auto made = padding_.run_or_unpad(padding_.resized(request, sizes, inputs), sizes,
                                            [&](const Request& own) { return inner().run(own); });

    OutputAssembler assembler(copier_, signature(), request);
    TensorCopier::CopyBatch copies(copier_, request);
    for (std::size_t index = 0; index < made.size(); ++index) {
      const Fetch& fetch = request.fetches[index];
      if (made[index].kind() != Value::Kind::tensor) {
        assembler.put(index, made[index]);
        continue;
      }
      const TensorView& tensor = made[index].tensor().view();
      Shape trimmed = padding_.trimmed_shape(fetch.port, tensor.shape(), sizes);
      if (trimmed == tensor.shape() && fetch.into == nullptr) {
        assembler.put(index, made[index]);
      } else {
        assembler.put(index, tensor, std::move(trimmed), std::nullopt, copies);
      }
    }
    copies.finish();
    return assembler.take();
  }

  void warm_up(const Request& request) override {
    for (const auto& sizes : padding_.all_sizes(request)) {
      Inputs inputs;
      inner().warm_up(padding_.resized(request, sizes, inputs));
    }
  }

 private:
  Padding padding_;
  TensorCopier copier_;
};

}  // namespace

std::unique_ptr<Runner> padder(std::unique_ptr<Runner> inner, Padding padding,
                               TensorCopier copier) {
  return std::make_unique<Padder>(std::move(inner), std::move(padding), std::move(copier));
}

}  // namespace ortlane
