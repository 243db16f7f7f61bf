#include "tools/baseline.h"

#include <algorithm>

#include "core/shapes.h"
#include "kernels/preprocess.h"

namespace ortlane {

Signature signature_of(const Model& model) {
  return {model.inputs(), model.overridable_initializers(), model.outputs(), {}};
}

InputPolicy input_policy(const Signature& ours, const Signature& published,
                         std::int64_t max_integer) {
  InputPolicy policy{.max_integer = max_integer};
  for (const Port& port : ours.inputs) {
    const auto theirs = std::ranges::find(published.inputs, port.name, &Port::name);
    if (theirs == published.inputs.end() || theirs->dtype != port.dtype)
      policy.unbounded.insert(port.name);
  }
  return policy;
}

Baseline::Baseline(RunFunction run, Signature published, const Model& ours, Options options)
    : run_(std::move(run)),
      published_(std::move(published)),
      options_(std::move(options)),
      axes_(ours.report().batching.axes) {
  for (const Port& port : published_.inputs) {
    // A preprocessor makes its rows on axis 0, from inputs that may have other names.
    const bool made = !axes_.empty() && options_.preprocess.contains(port.name);
    if (!made && !axes_.contains(port.name)) continue;
    const std::size_t axis = made ? 0 : axes_.at(port.name);
    if (port.shape && axis < port.shape->size()) {
      fixed_rows_ = std::max(fixed_rows_, (*port.shape)[axis].size);
    }
  }
}

Outputs Baseline::answer(const Inputs& ours) const {
  for (const Input& input : ours) {
    if (fixed_rows_ == 0 || !axes_.contains(input.name())) continue;
    const std::int64_t rows = input.tensor().shape().at(axes_.at(input.name()));
    if (rows > 0 && rows != fixed_rows_) return in_fixed_batches(ours, rows);
  }
  return in_one_run(ours);
}

Outputs Baseline::in_one_run(const Inputs& ours) const {
  const Inputs inputs = baseline_inputs(published_, options_, ours);
  check_request(published_, Location::cpu(), inputs, {});
  return run_(inputs);
}

Outputs Baseline::in_fixed_batches(const Inputs& ours, std::int64_t rows) const {
  std::vector<Output> whole;
  for (std::int64_t first = 0; first < rows; first += fixed_rows_) {
    Inputs batch = ours;
    for (Input& input : batch) {
      if (!axes_.contains(input.name())) continue;
      input = {input.name(),
               take_rows(input.value().tensor(), axes_.at(input.name()), first, fixed_rows_)};
    }
    const Outputs part = in_one_run(batch);
    if (first == 0) whole.assign(part.begin(), part.end());
    for (auto& [name, value] : whole) {
      if (!axes_.contains(name)) continue;
      if (first == 0) value = take_rows(value.tensor(), axes_.at(name), 0, rows);
      copy_rows(part[name], 0, value.tensor(), first, std::min(fixed_rows_, rows - first),
                axes_.at(name));
    }
  }
  return Outputs(std::move(whole));
}

}  // namespace ortlane
