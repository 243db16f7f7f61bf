#include <algorithm>
#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "console.h"
#include "core/text.h"
#include "platform/child_process.h"
#include "platform/output_files.h"
#include "platform/process.h"
#include "tools/load_bench.h"

namespace ortlane {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LoadResult, load_seconds, first_result_seconds, peak_bytes,
                                   private_bytes, result_norm, route)

namespace {

namespace fs = std::filesystem;

struct Case {
  std::string name;
  bool plain = false;
  bool cold = false;
  bool empty_cache = false;
  std::vector<LoadResult> trials{};

  const LoadResult& median() const { return trials.at((trials.size() - 1) / 2); }
};

std::string answer_trial(const BenchArguments& arguments) {
  Options options = arguments.options;
  options.cache_dir = path_from_utf8(*arguments.trial);
  Json answer;
  try {
    LoadResult trial = time_load(arguments.models.front(), options,
                                 arguments.shapes.empty() ? Shapes() : arguments.shapes.front(),
                                 arguments.trial == "plain");
    if (!std::isfinite(trial.result_norm)) trial.result_norm = -1;  // JSON has no NaN.
    answer = nlohmann::json(trial);
  } catch (const Error& failure) {
    answer = {{"code", failure.code()}, {"message", failure.what()}};
  }
  return answer.dump(-1, ' ', true, Json::error_handler_t::replace);
}

LoadResult in_fresh_process(const std::string& trial) {
  auto command = platform::own_command_line();
  command.insert(command.begin() + 2, {"--trial", trial});
  platform::ChildProcess child(command, {});
  while (!child.wait_for(std::chrono::hours(1))) {
  }
  static_cast<void>(std::fputs(child.printed().c_str(), stderr));
  const auto answer = nlohmann::json::parse(child.reply(), nullptr, false);
  if (!answer.is_object())
    fail(ErrorCode::runtime, "A process that was loading the model died, with {}.",
         child.describe_exit());
  if (answer.contains("code")) {
    throw Error(answer["code"].get<ErrorCode>(), answer["message"].get<std::string>());
  }
  return answer.get<LoadResult>();
}

std::vector<Case> measure(const std::vector<fs::path>& files, int repeats) {
  std::vector<Case> cases{{.name = "plain, cold", .plain = true, .cold = true},
                          {.name = "plain, warm", .plain = true},
                          {.name = "ortlane, first load", .empty_cache = true},
                          {.name = "ortlane, warm"},
                          {.name = "ortlane, cold", .cold = true}};
  // A cache folder of the benchmark's own, so that it can be emptied.
  const platform::TemporaryFolder scratch;
  const fs::path cache = scratch.path() / "cache";
  for (int repeat = 0; repeat < repeats; ++repeat) {
    for (Case& each : cases) {
      if (each.cold) drop_from_page_cache(files);
      if (!each.cold) read_into_page_cache(files);
      if (each.empty_cache) fs::remove_all(cache);
      each.trials.push_back(in_fresh_process(each.plain ? "plain" : to_utf8(cache)));
    }
  }
  for (Case& each : cases) std::ranges::sort(each.trials, {}, &LoadResult::load_seconds);
  return cases;
}

std::string share(const Json& fraction) {
  return fraction.is_null() ? "" : format("{:.0f}%", 100 * fraction.get<double>());
}

void print_table(const Json& rows) {
  print(format("{:<20} {:>8} {:>9} {:>12} {:>11} {:>11} {:>5} {:>5}  {}\n", "", "load s",
               "vs plain", "1st result s", "peak added", "private", "disk", "PCIe", "route"));
  for (const Json& row : rows) {
    print(format("{:<20} {:>8.3f} {:>8.2f}x {:>12.3f} {:>11} {:>11} {:>5} {:>5}  {}{}\n",
                 row["name"].get<std::string>(), row["load_seconds"].get<double>(),
                 row["speedup"].get<double>(), row["first_result_seconds"].get<double>(),
                 describe_bytes(row["peak_bytes"]), describe_bytes(row["private_bytes"]),
                 share(row["disk_share"]), share(row["pcie_share"]),
                 row["route"].get<std::string>(),
                 row["same_result"].get<bool>() ? "" : " ANOTHER RESULT"));
  }
}

}  // namespace

int load_bench_command(const BenchArguments& arguments) {
  if (arguments.models.size() > 1 || !arguments.inputs.empty()) {
    throw UsageError("--load times one model on generated inputs. Name one, and leave -i out.");
  }
  if (!arguments.batches.empty())
    throw UsageError("--load makes one call, so it takes --shape and not --batch.");
  if (!arguments.options.preprocess.empty() || !arguments.options.constants.empty()) {
    throw UsageError(
        "--load gives every load the same inputs, so it cannot take --preprocess or --constants, "
        "which plain ONNX Runtime lacks.");
  }
  if (arguments.trial) platform::answer_parent([&](auto) { return answer_trial(arguments); });
  const auto files = files_of(arguments.models.front(), arguments.options);
  const auto cases = measure(files, arguments.repeats);
  const auto disk = disk_speed(files);
  const auto pcie = upload_speed(arguments.options);
  std::uint64_t bytes = 0;
  for (const auto& file : files) bytes += fs::file_size(file);

  Json rows = Json::array();
  bool all_same = true;
  for (const Case& each : cases) {
    const LoadResult& trial = each.median();
    const LoadResult& plain = cases[each.cold ? 0 : 1].median();
    const double speed = static_cast<double>(bytes) / trial.load_seconds;
    const bool same =
        std::abs(trial.result_norm - plain.result_norm) <= 1e-2 * std::abs(plain.result_norm);
    all_same &= same;
    Json& row = rows.emplace_back(nlohmann::json(trial));
    row.update({{"name", each.name},
                {"speedup", plain.load_seconds / trial.load_seconds},
                {"disk_share",
                 disk && each.cold && trial.route != "mapping" ? Json(speed / *disk) : Json()},
                {"pcie_share", pcie ? Json(speed / *pcie) : Json()},
                {"same_result", same}});
  }
  if (arguments.json) {
    print_json({{"version", 1},
                {"bytes", bytes},
                {"disk_bytes_per_second", disk ? Json(*disk) : Json()},
                {"pcie_bytes_per_second", pcie ? Json(*pcie) : Json()},
                {"loads", rows}});
  } else {
    print_table(rows);
    print(format("\nThe files hold {}.", describe_bytes(bytes)));
    if (disk) print(format(" The disk gives {:.1f} GB/s.", *disk / 1e9));
    print(pcie ? format(" PCIe carries {:.1f} GB/s.\n", *pcie / 1e9) : "\n");
  }
  return all_same ? kExitDone : kExitFailed;
}

}  // namespace ortlane
