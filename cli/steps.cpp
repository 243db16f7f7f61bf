#include "steps.h"

#include <algorithm>

#include "core/dtypes.h"
#include "core/shapes.h"
#include "core/storage.h"
#include "core/text.h"
#include "input_files.h"

namespace ortlane {
namespace {

/// A port that states no rank cannot tell one step from many, and is taken to get many.
bool is_series(const Port& port, const Input& input) {
  if (input.kind() != Value::Kind::tensor) return false;
  const std::size_t rank = input.tensor().shape().size();
  return port.shape ? rank == port.shape->size() + 1 : rank > 0;
}

std::int64_t count_steps(const Inputs& series) {
  if (series.empty()) return 1;
  const Input& first = series.front();
  const std::int64_t steps = first.tensor().shape()[0];
  if (steps == 0) fail(kInvalid, "Input {} has no steps. Give at least one.", quote(first.name()));
  for (const Input& input : series) {
    if (input.tensor().shape()[0] != steps) {
      fail(kInvalid, "Input {} has {} steps, but {} has {}. Give every series the same length.",
           quote(first.name()), steps, quote(input.name()), input.tensor().shape()[0]);
    }
    if (is_packed(input.tensor().dtype())) {
      fail(ErrorCode::unsupported, "Input {} is {}, which cannot be cut into steps.",
           quote(input.name()), to_string(input.tensor().dtype()));
    }
  }
  return steps;
}

std::string describe_steps(const Inputs& series, std::int64_t steps) {
  if (series.empty()) return "No input has one more dimension than its port, so there is one step.";
  return format("Ran {} step{} along the first axis of {}.", steps, steps == 1 ? "" : "s",
                list_names(series, &Input::name));
}

TensorView step_of(const TensorView& series, std::int64_t step) {
  const Shape& shape = series.shape();
  const std::size_t offset = series.size_bytes() / shape[0] * step;
  return {static_cast<const std::byte*>(series.data()) + offset, series.dtype(),
          Shape(shape.begin() + 1, shape.end())};
}

/// Along a new first axis if the steps are tensors of one shape, and else as a sequence.
Value stack(std::vector<Value> steps) {
  const auto fits = [&](const Value& step) {
    return step.kind() == Value::Kind::tensor && !is_packed(step.tensor().dtype()) &&
           step.tensor().shape() == steps[0].tensor().shape();
  };
  if (!std::ranges::all_of(steps, fits)) return Value::sequence(std::move(steps));
  Shape shape = steps[0].tensor().shape();
  shape.insert(shape.begin(), std::ssize(steps));
  Tensor all = Tensor::empty(steps[0].tensor().dtype(), shape);
  for (std::size_t index = 0; index < steps.size() && all.size() > 0; ++index) {
    const Tensor& step = steps[index].tensor();
    const auto size = static_cast<std::int64_t>(step.size());
    copy_elements(step.view(), flat_part(all, size * static_cast<std::int64_t>(index), size));
  }
  return all;
}

std::vector<Output> stack_all(const std::vector<Outputs>& results) {
  std::vector<Output> stacked;
  for (const Output& output : results.front()) {
    std::vector<Value> steps;
    steps.reserve(results.size());
    for (const Outputs& result : results) steps.push_back(result.at(stacked.size()).value);
    stacked.push_back({output.name, stack(std::move(steps))});
  }
  return stacked;
}

}  // namespace

Outputs run_steps(const Model& model, const std::map<std::string, std::string>& state,
                  const Inputs& inputs, const RunOptions& options,
                  std::vector<std::string>& notes) {
  Inputs series;
  Inputs start;
  for (const Input& input : inputs) {
    const bool steps =
        !state.contains(input.name()) && is_series(*find_port(model, input.name()), input);
    (steps ? series : start).push_back(input);
  }
  const std::int64_t steps = count_steps(series);
  const Sequence sequence = model.sequence(start);
  std::vector<Outputs> results;
  for (std::int64_t step = 0; step < steps; ++step) {
    Inputs now;
    for (const Input& input : series) now.emplace_back(input.name(), step_of(input.tensor(), step));
    try {
      results.push_back(sequence.run(now, options));
    } catch (const Error& error) {
      fail(error.code(), "Step {} of {} failed. {}", step + 1, steps, error.what());
    }
  }
  notes.push_back(describe_steps(series, steps));

  std::vector<Output> outputs = stack_all(results);
  for (const Input& part : sequence.state()) {
    const std::string& name = state.at(part.name());
    // State that was asked for is there already, with every step's value.
    if (std::ranges::count(outputs, name, &Output::name) == 0)
      outputs.push_back({name, part.value()});
  }
  return Outputs(std::move(outputs));
}

}  // namespace ortlane
