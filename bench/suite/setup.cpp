#include "setup.h"

#include <algorithm>
#include <cstdio>

#include "core/text.h"

namespace ortlane {
namespace {

Shapes boards(std::int64_t batch) { return {{"planes", {batch, 112, 8, 8}}}; }

}  // namespace

Options Setup::options(Options wanted) const {
  const bool batches = wanted.max_batch > 0;
  for (const auto& [name, text] : extra_options) {
    if (batches || (name != "max_batch" && name != "max_delay" && name != "buckets")) {
      wanted.set(name, text);
    }
  }
  wanted.device = device_name;
  return wanted;
}

Model Setup::load(const std::string& model, const Options& wanted) const {
  return Model::load(file(model), options(wanted));
}

RunFunction Setup::plain(const std::string& model) const {
  return plain_baseline(ModelSource::from_file(file(model)), {}, device);
}

void print_line(const std::string& text) {
  std::puts(text.c_str());
  static_cast<void>(std::fflush(stdout));
}

Shapes tokens(std::int64_t batch, std::int64_t length) {
  const Shape shape{batch, length};
  return {{"input_ids", shape}, {"attention_mask", shape}, {"token_type_ids", shape}};
}

Shapes line(std::int64_t batch, std::int64_t width) { return {{"x", {batch, 3, 48, width}}}; }

std::vector<Workload> Setup::workloads() const {
  std::vector<Workload> all{
      {"chess", boards(16), boards(256), 3, 1.9},
      {"resnet", {{"x", {1, 3, 224, 224}}}, {{"x", {64, 3, 224, 224}}}, 2.1, 2.3},
      {"minilm", tokens(1, 32), tokens(64, 32), 3.5, 1.6},
      {"ocr", line(1, 320), line(16, 320), 2.6, 0.95},
      {"chess_transformer", boards(16), boards(256), 2.4, 1.6},
      {"bert", tokens(1, 128), tokens(32, 128), 2, 1.6}};
  for (const std::string& model : only) {
    if (std::ranges::count(all, model, &Workload::model) == 0) {
      fail(ErrorCode::invalid_argument, "--only names {}, which is no model of the benchmarks.",
           quote(model));
    }
  }
  std::erase_if(all,
                [&](const Workload& each) { return !only.empty() && !only.contains(each.model); });
  return all;
}

CallCase warmed_up(const Bench& bench, std::span<const Sample> samples) {
  std::set<Shapes> seen;
  for (const Sample& sample : samples) {
    Shapes shapes;
    for (const Input& input : sample.inputs) shapes[input.name()] = input.tensor().shape();
    if (seen.insert(shapes).second) bench.model().warm_up(sample.inputs);
  }
  return bench.ours(samples);
}

}  // namespace ortlane
