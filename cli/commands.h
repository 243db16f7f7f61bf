#pragma once

// Each command returns the exit status, or throws an `Error` for `main` to report.

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ortlane/error.h"
#include "ortlane/model.h"
#include "ortlane/options.h"

namespace ortlane {

inline constexpr int kExitDone = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitUsage = 2;

/// A mistake in the command line itself, which ends in `kExitUsage`.
class UsageError : public Error {
 public:
  explicit UsageError(const std::string& message) : Error(ErrorCode::invalid_argument, message) {}
};

struct RunArguments {
  std::vector<std::filesystem::path> models;  ///< Several make a pipeline.
  Options options;
  std::vector<std::string> inputs;  ///< Each is FILE or NAME=FILE, which only the model can tell.
  std::vector<std::string> outputs;
  std::optional<std::filesystem::path> output_file;
  bool json = false;
};

struct BenchArguments {
  std::vector<std::filesystem::path> models;  ///< Several make a pipeline.
  Options options;
  std::vector<std::string> inputs;    ///< As for `check`.
  std::vector<Shapes> shapes;         ///< Calls rotate through these. Empty without `--shape`.
  std::vector<std::int64_t> batches;  ///< Rows in a call, a case for each. Empty keeps the shapes.
  std::vector<int> callers{1};
  double seconds = 1;            ///< For each baseline and case.
  std::int64_t max_integer = 1;  ///< The largest generated integer input.
  std::optional<std::filesystem::path> plot;
  bool load = false;  ///< Time loading instead of running.
  int repeats = 3;    ///< Of each load.
  /// Set only in the processes that `--load` starts: "plain", or the cache folder for ortlane.
  std::optional<std::string> trial;
  bool json = false;
};

struct CheckArguments {
  std::filesystem::path model;
  Options options;
  std::vector<std::string>
      inputs;  ///< As for `run`. The inputs that these leave out are generated.
  std::vector<Shapes> shapes;
  std::int64_t max_integer = 1;
  bool json = false;
};

struct InspectArguments {
  std::filesystem::path model;
  Options options;
  std::vector<Shapes> shapes;
  bool json = false;
};

struct TuneArguments {
  std::filesystem::path model;
  Options options;
  std::vector<std::string> inputs;  ///< As for `run`.
  std::vector<Shapes> shapes;
  std::chrono::nanoseconds budget = TuneOptions().budget;
  bool json = false;
};

struct DoctorArguments {
  bool json = false;
};

int run_command(const RunArguments& arguments);
int bench_command(const BenchArguments& arguments);
int load_bench_command(const BenchArguments& arguments);
int check_command(const CheckArguments& arguments);
int inspect_command(const InspectArguments& arguments);
int tune_command(const TuneArguments& arguments);
int doctor_command(const DoctorArguments& arguments);

}  // namespace ortlane
