// One model's process of zoo_bench.py. It times plain ONNX Runtime, the expert and ortlane, when
// turns.py gives it its turn.
//
// Usage: zoo_case MODEL SECONDS (INPUTS.npz | OPTION=VALUE)...

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "io/tensor_file.h"
#include "tools/bench.h"

namespace ortlane {
namespace {

Inputs read_inputs(const std::filesystem::path& file) {
  Inputs inputs;
  for (const io::OpenTensor& tensor : io::open_tensor_file(file, io::Reading::at_once)) {
    inputs.emplace_back(tensor.name, tensor.read_all());
  }
  return inputs;
}

/// The largest `relative_error` of any output.
double worst_error(const CallCase& calls) {
  double worst = 0;
  for (const auto& [inputs, expected] : calls.samples) {
    const Outputs got = calls.run(inputs);
    for (const auto& [name, wanted] : expected) {
      worst = std::max(worst, relative_error(got.value(name), wanted));
    }
  }
  return worst;
}

void measure_model(const std::filesystem::path& file, Seconds time,
                   std::span<const std::string> words) {
  Options options;
  std::vector<Sample> samples;
  for (const std::string& word : words) {
    if (word.ends_with(".npz")) {
      samples.push_back({read_inputs(word), {}});
    } else {
      options.set(word.substr(0, word.find('=')), word.substr(word.find('=') + 1));
    }
  }
  const Inputs& example = samples.at(0).inputs;
  Bench bench(Model::load(file, options), file, options);
  std::vector cases{bench.plain(samples)};
  for (Sample& sample : samples) sample.expected = cases.front().run(sample.inputs);
  if (auto expert = bench.expert(samples)) cases.push_back(*std::move(expert));
  const auto began = Clock::now();
  bench.model().warm_up(example);
  const Seconds warm_up = Clock::now() - began;
  cases.push_back(bench.ours(samples));
  nlohmann::json found{{"warm_up_seconds", warm_up.count()},
                       {"error", worst_error(cases.back())},
                       {"notes", bench.notes()}};

  std::string line;
  std::cout << "ready\n" << std::flush;
  if (!std::getline(std::cin, line)) return;
  for (const BenchResult& timing : benchmark_calls(cases, {1, time})) {
    found["timings"][timing.name] = {{"median_us", timing.median_us}, {"correct", timing.correct}};
  }
  found["report"] = nlohmann::json::parse(bench.model().report().json());
  std::cout << found << '\n' << std::flush;
  std::getline(std::cin, line);
}

}  // namespace
}  // namespace ortlane

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 3) {
    std::cerr << "Usage: zoo_case MODEL SECONDS (INPUTS.npz | OPTION=VALUE)...\n";
    return 2;
  }
  ortlane::measure_model(words[0], ortlane::Seconds(std::stod(words[1])),
                         std::span(words).subspan(2));
  return 0;
} catch (const std::exception& failure) {
  std::cerr << (argc > 1 ? argv[1] : "") << ": " << failure.what() << '\n';
  return 1;
}
