#include "tools/check_state.h"

#include <algorithm>

#include "core/benchmark.h"
#include "core/shapes.h"
#include "core/text.h"

namespace ortlane {
namespace {

constexpr int kSequences = 3;
// Enough to earn a plan, and too few for rounding to add up.
constexpr std::size_t kSteps = 6;

using Links = std::map<std::string, std::string>;

/// One sequence, as the baseline runs it.
struct Script {
  Inputs start;
  std::vector<Sample> steps;  ///< Their inputs leave out the state.
};

Script write_script(const Links& links, Examples& examples, const Shapes& shapes) {
  const auto is_state = [&](const Input& input) { return links.contains(input.name()); };
  Script script;
  Sample first = examples.draw(shapes);
  std::ranges::copy_if(first.inputs, std::back_inserter(script.start), is_state);
  script.steps.push_back(std::move(first));
  try {
    while (script.steps.size() < kSteps) {
      Inputs inputs = examples.draw(shapes).inputs;
      for (Input& input : inputs) {
        if (!is_state(input)) continue;
        input = {input.name(), script.steps.back().expected.value(links.at(input.name()))};
      }
      script.steps.push_back({inputs, examples.baseline().answer(inputs)});
    }
  } catch (const Error& failure) {
    // State that grows may need other inputs to grow with it, in ways that only the user knows.
    if (failure.ort_status() == 0) throw;
  }
  for (Sample& step : script.steps) std::erase_if(step.inputs, is_state);
  return script;
}

/// Under the names of the outputs that made it.
Outputs state_of(const Sequence& sequence, const Links& links) {
  std::vector<Output> parts;
  for (const Input& part : sequence.state()) parts.push_back({links.at(part.name()), part.value()});
  return Outputs(std::move(parts));
}

void step_apart(const Model& model, const Links& links, const std::vector<Script>& scripts,
                const Judge& judge) {
  std::vector<std::vector<Outputs>> results(scripts.size());
  ThreadGroup(kSequences).run([&](int member) {
    const Sequence sequence = model.sequence(scripts[member].start);
    for (const Sample& step : scripts[member].steps) {
      results[member].push_back(member == 0 ? sequence.submit(step.inputs, waiting_for_room()).get()
                                            : sequence.run(step.inputs, waiting_for_room()));
    }
    results[member].push_back(state_of(sequence, links));
  });
  for (std::size_t member = 0; member < scripts.size(); ++member) {
    const auto& steps = scripts[member].steps;
    for (std::size_t step = 0; step <= steps.size(); ++step) {
      judge(results[member][step], steps[std::min(step, steps.size() - 1)].expected);
    }
  }
}

/// `script` has a row for each sequence.
void step_together(const Model& model, const Links& links, const BatchShapes& layout,
                   const Script& script, const Judge& judge) {
  const auto row_of = [&](const std::string& input, const Value& state, int row) {
    return take_rows(state.tensor(), *layout.axis_of(input), row, 1);
  };
  std::vector<Sequence> sequences;
  for (int row = 0; row < kSequences; ++row) {
    Inputs start;
    for (const Input& part : script.start) {
      start.emplace_back(part.name(), row_of(part.name(), part.value(), row));
    }
    sequences.push_back(model.sequence(start));
  }
  for (const auto& [inputs, expected] : script.steps) {
    judge(model.run_sequences(sequences, inputs, waiting_for_room()), expected);
  }
  for (int row = 0; row < kSequences; ++row) {
    std::vector<Output> wanted;
    for (const auto& [input, output] : links) {
      wanted.push_back({output, row_of(input, script.steps.back().expected.value(output), row)});
    }
    judge(state_of(sequences[row], links), Outputs(std::move(wanted)));
  }
}

}  // namespace

std::string step_sequences(const Model& model, const Options& options, Examples& examples,
                           const Judge& judge) {
  const BatchShapes& layout = examples.layout();
  const Shapes& shapes = examples.shapes().front();
  const bool batches = options.max_batch > 0;
  std::vector<Script> scripts;
  for (int count = 0; count < kSequences; ++count) {
    scripts.push_back(
        write_script(options.state, examples, batches ? layout.with_rows(shapes, 1) : shapes));
  }
  const std::size_t steps = scripts.front().steps.size();
  if (options.graphs == Graphs::warmed) model.warm_up(scripts.front().steps.front().inputs);
  step_apart(model, options.state, scripts, judge);

  const auto has_rows = [&](const auto& link) { return layout.axis_of(link.first).has_value(); };
  const bool together = batches && std::ranges::all_of(options.state, has_rows);
  if (together) {
    step_together(model, options.state, layout,
                  write_script(options.state, examples, layout.with_rows(shapes, kSequences)),
                  judge);
  }
  return format("{} sequences of {}{}", kSequences,
                steps == 1 ? "1 step: the inputs do not fit a second" : format("{} steps", steps),
                together ? ", apart and in one call" : "");
}

}  // namespace ortlane
