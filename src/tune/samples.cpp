#include "tune/samples.h"

#include "core/dtypes.h"
#include "core/samples.h"

namespace ortlane::tune {
namespace {

constexpr int kOtherSamples = 3;

/// A few integers are likely sizes, axes or a rate, whose change would make it another call.
bool is_data(const Tensor& tensor) {
  return tensor.dtype() != DType::string && (tensor.shape().size() > 1 || tensor.size() > 8);
}

Value own_copy(const Input& input) {
  if (input.kind() != Value::Kind::tensor) return input.value();
  const TensorView& tensor = input.tensor();
  return tensor.location().on_host() ? Tensor::copy_of(tensor)
                                     : random_tensor(tensor.dtype(), tensor.shape(), 0);
}

}  // namespace

std::vector<Sample> samples_like(const Inputs& example) {
  Sample first;
  for (const Input& input : example) first.inputs.push_back({input.name(), own_copy(input)});
  std::vector<Sample> samples{first};
  std::uint64_t seed = 1000;  // Far from those of generated examples.
  for (int other = 0; other < kOtherSamples; ++other) {
    for (auto& [name, value] : samples.emplace_back(first).inputs) {
      if (value.kind() != Value::Kind::tensor) continue;
      // One sample keeps the example's integers, in case the model takes no others.
      if (!holds_floats(value.tensor().dtype()) && (other == 0 || !is_data(value.tensor())))
        continue;
      value = random_tensor(value.tensor().dtype(), value.tensor().shape(), ++seed);
    }
  }
  return samples;
}

Inputs inputs_of(const Sample& sample) {
  Inputs inputs;
  for (const auto& [name, value] : sample.inputs) inputs.emplace_back(name, value);
  return inputs;
}

}  // namespace ortlane::tune
