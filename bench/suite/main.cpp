// The figures in docs/benchmarks.md, each beside its target.

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <sstream>

#include "core/text.h"
#include "device/cuda/cuda_device.h"
#include "parts.h"

namespace ortlane {
namespace {

struct Part {
  std::string_view group;
  std::string_view name;
  void (*run)(const Setup&, Table&);
};

constexpr std::array kParts{
    Part{"calls", "rotation", bench_rotation},
    Part{"calls", "eager", bench_eager},
    Part{"calls", "new_shapes", bench_new_shapes},
    Part{"calls", "memory", bench_memory},
    Part{"field", "grid", bench_grid},
    Part{"field", "launch", bench_launch},
    Part{"field", "start", bench_start},
    Part{"field", "new_widths", bench_new_widths},
    Part{"cpu", "overhead", bench_overhead},
    Part{"cpu", "observing", bench_observing},
    Part{"batching", "positions", bench_positions},
    Part{"batching", "texts", bench_texts},
    Part{"batching", "images", bench_images},
    Part{"batching", "packed", bench_packed},
    Part{"chains", "pipelines", bench_pipelines},
    Part{"chains", "vad", bench_vad},
    Part{"chains", "decode", bench_decode},
    Part{"chains", "sequences", bench_sequences},
    Part{"zoo", "generation", bench_generation},
};

int usage() {
  print_line(
      "Usage: ortlane_suite MODEL_FOLDER DEVICE [PART or GROUP]... [OPTION=VALUE]... [FLAG]...\n"
      "  OPTION=VALUE  sets an option of ortlane's models, as in lanes=4\n"
      "  --only=A,B    keeps those models in the parts grid and start\n"
      "  --seconds=S   scales the time that each case gets, which is about 1 s\n"
      "  --quick       shrinks the parts, to check their answers only\n"
      "  --stride=N    sweeps only every Nth batch size, and the powers of two\n"
      "Parts:");
  for (const Part& part : kParts)
    print_line(format("  {:<12}in the group {}", part.name, part.group));
  return 2;
}

/// Adds the part or group of that name, and returns whether there is one.
bool choose(std::string_view word, std::vector<Part>& chosen) {
  const std::size_t before = chosen.size();
  std::ranges::copy_if(kParts, std::back_inserter(chosen),
                       [&](const Part& part) { return part.name == word || part.group == word; });
  return chosen.size() > before;
}

/// A part that fails leaves the others to run.
bool run_part(const Part& part, const Setup& setup, Table& table) {
  const auto began = Clock::now();
  try {
    part.run(setup, table);
  } catch (const Error& failure) {
    print_line(format("The part {} FAILED: {}", part.name, failure.what()));
    return false;
  }
  const Seconds taken = Clock::now() - began;
  static_cast<void>(
      std::fputs(format("({} took {:.1f} s)\n", part.name, taken.count()).c_str(), stderr));
  return true;
}

int run_suite(const std::vector<std::string>& words) {
  if (words.size() < 2) return usage();
  Setup setup{words[0], words[1]};
  std::vector<Part> chosen;
  for (const std::string& word : std::span(words).subspan(2)) {
    const std::size_t equals = word.find('=');
    if (word == "--quick") {
      setup.quick = true;
    } else if (word.starts_with("--stride=")) {
      setup.stride = static_cast<int>(std::strtol(&word[equals + 1], nullptr, 10));
      if (setup.stride < 1) return usage();
    } else if (word.starts_with("--seconds=")) {
      setup.seconds = std::strtod(&word[equals + 1], nullptr);
      if (!(setup.seconds > 0)) return usage();
    } else if (word.starts_with("--only=")) {
      std::istringstream names(word.substr(equals + 1));
      for (std::string name; std::getline(names, name, ',');) setup.only.insert(name);
    } else if (equals != std::string::npos) {
      setup.extra_options.emplace_back(word.substr(0, equals), word.substr(equals + 1));
    } else if (!choose(word, chosen)) {
      return usage();
    }
  }
  const Location place =
      Model::load(setup.file("one_node"), {.device = setup.device_name}).device();
  if (!place.on_host()) setup.device = &cuda::open_device(place.index);
  if (chosen.empty() && place.on_host()) choose("cpu", chosen);
  if (chosen.empty()) {
    for (const char* group : {"calls", "field", "batching", "chains"}) choose(group, chosen);
  }

  Table table;
  bool finished = true;
  for (const Part& part : chosen) finished &= run_part(part, setup, table);
  return finished && table.all_correct() ? 0 : 1;
}

}  // namespace
}  // namespace ortlane

int main(int argc, char** argv) try {
  return ortlane::run_suite({argv + 1, argv + argc});
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "%s\n", failure.what()));
  return 1;
}
