#include "tensorrt/builder.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <set>

#include "core/text.h"
#include "platform/file.h"
#include "platform/memory.h"
#include "platform/output_files.h"
#include "runtime/session_pool.h"
#include "tensorrt/graph_facts.h"

namespace ortlane::tensorrt {
namespace {

namespace fs = std::filesystem;

/// What we put there is dated this, a day ago, in whole hours so that any file system keeps it
/// exactly.
const auto kLongAgo = fs::file_time_type(
    std::chrono::floor<std::chrono::hours>(fs::file_time_type::clock::now().time_since_epoch()) -
    std::chrono::hours(24));

}  // namespace

/// Where the provider finds and leaves its caches while one session opens. It writes them in place,
/// without a lock, and believes whatever has the right name, so no other session sees the folder.
class EngineFolder {
 public:
  enum class Kind { engines, timings };

  explicit EngineFolder(bool in_memory)
      : in_memory_(in_memory),
        folder_(in_memory ? platform::TemporaryFolder::Medium::memory
                          : platform::TemporaryFolder::Medium::any) {}

  const std::filesystem::path& path() const { return folder_.path(); }

  void put(const FileSet& files) {
    for (const auto& [name, content] : files) {
      if (!(std::ofstream(path() / path_from_utf8(name), std::ios::binary)
            << content << std::flush)) {
        fail(ErrorCode::runtime,
             "TensorRT's engine cannot be written to {}. Make room there, or {}.", to_utf8(path()),
             in_memory_             ? "load the model from a file"
             : platform::kIsWindows ? "set TMP"
                                    : "set TMPDIR");
      }
      fs::last_write_time(path() / path_from_utf8(name), kLongAgo);
    }
  }

  FileSet read(Kind kind) const {
    FileSet files;
    for (const auto& file : list(kind)) files[to_utf8(file.filename())] = platform::read_file(file);
    return files;
  }

  /// Returns whether there were any.
  bool remove(Kind kind) {
    const auto files = list(kind);
    for (const auto& file : files) fs::remove(file);
    return !files.empty();
  }

  /// Whether the provider has written any, even with the content that it had.
  bool was_written(Kind kind) const {
    return std::ranges::any_of(
        list(kind), [](const auto& file) { return fs::last_write_time(file) != kLongAgo; });
  }

 private:
  std::vector<std::filesystem::path> list(Kind kind) const {
    std::vector<fs::path> files;
    for (const auto& entry : fs::directory_iterator(path())) {
      const bool is_timing = entry.path().extension() == ".timing";
      if (entry.is_regular_file() && is_timing == (kind == Kind::timings)) files.push_back(entry);
    }
    return files;
  }

  bool in_memory_;
  platform::TemporaryFolder folder_;
};

namespace {

using Kind = EngineFolder::Kind;

constexpr std::string_view kWayOut =
    "Fix what its shapes depend on in constants, keep the nodes after it from TensorRT with "
    "trt_op_types_to_exclude in provider_options, or use the provider cuda.";

bool says(const Error& failure, std::string_view words) {
  return std::string_view(failure.what()).find(words) != std::string_view::npos;
}

/// A part without ranges is built at its first call, and again whenever its shapes grow.
void check_all_built(const Session& session, const Network& network, const FileSet& files) {
  const auto is_engine = [](const auto& file) { return file.first.ends_with(".engine"); };
  const std::size_t needed = count_engines(session.placement().nodes, network.outer_names);
  if (std::cmp_greater_equal(std::ranges::count_if(files, is_engine), needed)) return;
  fail(ErrorCode::unsupported,
       "TensorRT would build a part of this model while serving, because values decide its "
       "shapes. {}",
       kWayOut);
}

std::unique_ptr<MemoryReservation> reserve_host_copy(const SessionSpec& spec) {
  std::size_t bytes = spec.source.bytes().size();
  for (const NamedWeight& weight : spec.given) bytes += weight.tensor.size_bytes();
  try {
    return std::make_unique<MemoryReservation>(host_copies_budget(), bytes);
  } catch (const AllocationError&) {
    throw AllocationError(
        format("Out of memory: TensorRT keeps a copy of the model ({}) on the host for each graph, "
               "and those copies may take only a quarter of the host's memory ({}). Use fewer "
               "buckets or lanes.",
               describe_bytes(bytes), describe_bytes(host_copies_budget()->limit())),
        bytes);
  }
}

}  // namespace

const std::shared_ptr<MemoryBudget>& host_copies_budget() {
  // Never destroyed: a model may outlive main.
  static const auto* const budget = new std::shared_ptr<MemoryBudget>(
      std::make_shared<MemoryBudget>(nullptr, platform::physical_memory_bytes() / 4));
  return *budget;
}

std::unique_ptr<Session> Builder::open_in(const EngineFolder& folder, const BuiltEngine& engine,
                                          std::optional<StreamHandle> stream) const {
  SessionSpec spec = engine.names_axes ? with_named_axes(network_) : network_.spec;
  spec.tensorrt = with_folder(with_ranges(network_.settings, engine.ranges), folder.path());
  return open_session(*provider_, spec, budget_, stream);
}

/// Each failure that it mends removes files, or adds names or ranges, so there is an end to them.
std::unique_ptr<Session> Builder::open_somehow(EngineFolder& folder, const Profile& profile,
                                               BuiltEngine& engine) const {
  for (std::set<Kind> removed;;) {
    try {
      return open_in(folder, engine);
    } catch (const Error& failure) {
      const auto drops = [&](Kind kind, std::string_view words) {
        return says(failure, words) && removed.insert(kind).second && folder.remove(kind);
      };
      if (drops(Kind::engines, kEngineRejected) || drops(Kind::timings, kTimingsRejected)) {
        continue;
      }
      if (says(failure, kAxesWanted)) {
        if (!std::exchange(engine.names_axes, true)) continue;
        fail(ErrorCode::unsupported,
             "TensorRT takes this model in parts, and the shape of a tensor between them cannot be "
             "inferred. Declare it in the model, or use the provider cuda. {}",
             failure.what());
      }
      const auto tensors = tensors_without_range(failure.what());
      if (tensors.empty()) throw;
      add_ranges(tensors, profile, engine.ranges);
    }
  }
}

void Builder::add_ranges(const std::vector<std::string>& tensors, const Profile& profile,
                         NamedRanges& ranges) const {
  const auto refuse = [](const std::string& tensor, std::string_view why) {
    fail(ErrorCode::unsupported, "TensorRT needs a range for {}, {}. {}", quote(tensor), why,
         kWayOut);
  };
  for (const auto& tensor : tensors) {
    if (tensor.find(':') != std::string::npos) {
      refuse(tensor, "and ONNX Runtime cannot give one to a name with a colon");
    }
    if (ranges.contains(tensor)) refuse(tensor, "and does not take the one that it has");
    if (std::ranges::count(network_.cuda_stage->signature().inputs, tensor, &Port::name) > 0) {
      refuse(tensor, "an input whose values are a shape");
    }
  }
  try {
    ranges.merge(measure_ranges(tensors, profile, network_, *provider_, budget_));
  } catch (const Error& failure) {
    if (failure.ort_status() == 0) throw;
    refuse(tensors.front(), format("which a trial could not find ({})", failure.what()));
  }
  for (const auto& tensor : tensors) {
    if (!ranges.contains(tensor)) refuse(tensor, "whose shape depends on the data");
  }
}

std::unique_ptr<MemoryReservation> Builder::reserve_for(const BuiltEngine& engine) const {
  std::size_t bytes = 0;
  for (const auto& file : engine.files) bytes += file.second.size();
  return std::make_unique<MemoryReservation>(budget_, bytes, MemoryKind::device);
}

std::pair<BuiltEngine, EngineSession> Builder::build(const EngineBuildSpec& build_spec,
                                                     const Options& options,
                                                     const std::function<void()>& waiting) const {
  const Cache cache(options);
  const std::string toolchain = provider_->toolchain();
  const std::string key = cache_key({{build_spec.key, toolchain}});
  const std::string timing_key = cache_key({{build_spec.timing_key, toolchain}});
  BuiltEngine engine{.ranges = build_spec.ranges, .files = find_files(cache, key)};
  // On the wider key, so that it also keeps two builds from losing each other's timings.
  const bool stores = !network_.is_memory_only;
  const auto lock = stores && engine.files.empty() ? cache.lock(timing_key, waiting) : nullptr;
  if (lock) engine.files = find_files(cache, key);

  EngineFolder folder(network_.is_memory_only);
  folder.put(engine.files);
  folder.put(find_files(cache, timing_key));
  auto session = open_somehow(folder, build_spec.profile, engine);
  const bool built = engine.files.empty() || folder.was_written(Kind::engines);
  if (built) engine.files = folder.read(Kind::engines);
  check_all_built(*session, network_, engine.files);

  if (stores && folder.was_written(Kind::timings)) {
    store_files(cache, timing_key, folder.read(Kind::timings));
  }
  engine.cache = "hit";
  if (built) {
    const bool stored = stores && !engine.files.empty() && store_files(cache, key, engine.files);
    engine.cache = stored ? "stored" : "not stored";
  }
  EngineSession opened{reserve_for(engine), std::move(session)};
  return {std::move(engine), std::move(opened)};
}

bool Builder::reopens(const BuiltEngine& engine) const {
  if (engine.cache == "hit") return true;
  EngineFolder folder(network_.is_memory_only);
  folder.put(engine.files);
  open_in(folder, engine);
  return !folder.was_written(Kind::engines);
}

EngineSession Builder::open(const BuiltEngine& engine, StreamHandle stream) const {
  auto reservation = reserve_for(engine);
  auto host_copy = reserve_host_copy(network_.spec);
  EngineFolder folder(network_.is_memory_only);
  folder.put(engine.files);
  return {std::move(reservation), open_in(folder, engine, stream), std::move(host_copy)};
}

}  // namespace ortlane::tensorrt
