#include "setup.h"

#include <cstdio>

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

std::vector<Workload> core_workloads() {
  return {{"chess", boards(16), boards(256), 2},
          {"resnet", {{"x", {1, 3, 224, 224}}}, {{"x", {64, 3, 224, 224}}}, 1.5},
          {"minilm", tokens(1, 32), tokens(64, 32), 2},
          {"ocr", line(1, 320), line(16, 320), 2}};
}

std::vector<Workload> all_workloads() {
  auto all = core_workloads();
  all.push_back({"chess_transformer", boards(16), boards(256)});
  all.push_back({"bert", tokens(1, 128), tokens(32, 128)});
  return all;
}

}  // namespace ortlane
