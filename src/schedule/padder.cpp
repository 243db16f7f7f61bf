#include "schedule/padder.h"

#include "schedule/delivery.h"

namespace ortlane {
namespace {

class Padder final : public Wrapper {
 public:
  Padder(std::unique_ptr<Runner> inner, Padding padding, Porter porter)
      : Wrapper(std::move(inner)), padding_(std::move(padding)), porter_(std::move(porter)) {}

  std::vector<Value> run(const Request& request) override {
    const auto sizes = padding_.sizes_for(request);
    if (Padding::changes_nothing(sizes)) return inner().run(request);
    Inputs inputs;
    const auto made = inner().run(padded(request, sizes, inputs));

    Delivery delivery(porter_, signature(), request);
    Porter::Trip trip(porter_, request);
    for (std::size_t index = 0; index < made.size(); ++index) {
      const Fetch& fetch = request.fetches[index];
      if (made[index].kind() != Value::Kind::tensor) {
        delivery.put(index, made[index]);
        continue;
      }
      const TensorView& tensor = made[index].tensor().view();
      Shape trimmed = padding_.trimmed_shape(fetch.port, tensor.shape(), sizes);
      if (trimmed == tensor.shape() && fetch.into == nullptr) {
        delivery.put(index, made[index]);
      } else {
        delivery.put(index, tensor, std::move(trimmed), std::nullopt, trip);
      }
    }
    trip.finish();
    return delivery.take();
  }

  void warm_up(const Request& request) override {
    for (const auto& sizes : padding_.all_sizes(request)) {
      Inputs inputs;
      inner().warm_up(padded(request, sizes, inputs));
    }
  }

 private:
  /// The result points into `inputs`, and waits for its results.
  Request padded(const Request& request, const Padding::Sizes& sizes, Inputs& inputs) const {
    Request own = request;
    for (Fetch& fetch : own.fetches) fetch.into = nullptr;
    inputs.reserve(request.feeds.size());
    Porter::Trip trip(porter_, request);
    for (std::size_t index = 0; index < own.feeds.size(); ++index) {
      const Input*& feed = own.feeds[index];
      // A device feed is copied even if it is not padded, so that none needs the caller's stream.
      if (feed == nullptr || !(padding_.pads_feed(index) || is_on_device(feed))) continue;
      const TensorView& given = feed->tensor();
      Shape shape = padding_.padded_shape(index, given.shape(), sizes);
      const Tensor larger = is_on_device(feed)
                                ? porter_.allocate(given.dtype(), std::move(shape), true)
                                : porter_.staging(given.dtype(), std::move(shape));
      feed = &inputs.emplace_back(feed->name(), larger);
      padding_.write(index, given, {}, larger, {}, 0, trip);
    }
    trip.finish();
    own.stream.reset();
    own.settled = true;
    return own;
  }

  Padding padding_;
  Porter porter_;
};

}  // namespace

std::unique_ptr<Runner> padder(std::unique_ptr<Runner> inner, Padding padding, Porter porter) {
  return std::make_unique<Padder>(std::move(inner), std::move(padding), std::move(porter));
}

}  // namespace ortlane
