#include "tools/load_bench.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "api/load.h"
#include "core/dtypes.h"
#include "core/errors.h"
#include "core/samples.h"
#include "device/memory_budget.h"
#include "onnx/file_kinds.h"
#include "onnx/structure.h"
#include "platform/memory.h"
#include "runtime/baselines.h"
#include "threads/worker_pool.h"
#include "tools/doctor.h"
#include "weights/sources.h"

namespace ortlane {
namespace {

namespace fs = std::filesystem;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double norm_of(const Outputs& outputs) {
  double sum = 0;
  for (const auto& output : outputs) {
    if (output.value.kind() != Value::Kind::tensor) continue;
    const Tensor& tensor = output.value.tensor();
    visit_float(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
      for (const T element : tensor.values<T>()) sum += std::pow(widen(element), 2);
    });
  }
  return std::sqrt(sum);
}

/// Reads the file, or its first `limit` bytes, on many threads. Returns how much that was.
std::uint64_t read_through(const platform::File& file, std::uint64_t limit) {
  constexpr std::size_t kBlock = std::size_t{2} << 20U;
  const auto bytes = std::min<std::uint64_t>(file.stamp().size, limit);
  const auto budget = std::make_shared<MemoryBudget>(nullptr, 0);
  std::atomic<std::uint64_t> next = 0;
  parallel_for(16, [&](std::size_t) {
    const Block pages(budget, MemoryKind::host, kBlock);
    for (auto at = next.fetch_add(kBlock); at < bytes; at = next.fetch_add(kBlock)) {
      file.read(at, pages.data(), kBlock);
    }
  });
  return bytes;
}

}  // namespace

LoadResult time_load(const fs::path& file, const Options& options, const Shapes& shapes,
                     bool plain) {
  Device* device = choose_provider(options).provider->device();
  const std::string tiny = negation_model();
  const auto starter = plain_baseline(ModelSource::from_bytes(tiny), options, device);
  starter({{"x", zero_tensor(DType::float32, {2})}});

  LoadResult trial;
  platform::reset_resident_peak();
  const auto before = platform::resident_memory();
  const auto start = Clock::now();
  RunFunction run;
  Signature signature;
  std::optional<Model> model;
  if (plain) {
    run =
        plain_baseline(ModelSource::from_file(file, options.base_dir), options, device, &signature);
  } else {
    model = Model::load(file, options);
    run = [&](const Inputs& inputs) { return model->run(inputs); };
    signature.inputs = model->inputs();
  }
  trial.load_seconds = seconds_since(start);
  const auto after = platform::resident_memory();
  trial.peak_bytes = std::max(after.peak, before.now) - before.now;
  trial.private_bytes = std::max(after.anonymous, before.anonymous) - before.anonymous;

  const Outputs results = run(generate_inputs(signature, shapes));
  trial.first_result_seconds = seconds_since(start);
  trial.result_norm = norm_of(results);
  if (model) trial.route = model->report().weights.route;
  return trial;
}

std::vector<fs::path> files_of(const fs::path& file, const Options& options) {
  const auto source = ModelSource::from_file(file, options.base_dir);
  if (is_ort_format(source.start(8))) return {file};
  std::vector<fs::path> files;
  for (const auto& found : parse_model(source).files) files.push_back(found->path());
  return files;
}

void drop_from_page_cache(const std::vector<fs::path>& files) {
  for (const auto& file : files) platform::File::open(file).drop_from_page_cache();
}

void read_into_page_cache(const std::vector<fs::path>& files) {
  for (const auto& path : files) {
    // A loader that maps its file need not have touched it.
    if (const auto file = platform::File::open(path); file.is_cold())
      read_through(file, UINT64_MAX);
  }
}

std::optional<double> disk_speed(const std::vector<fs::path>& files) {
  constexpr std::uint64_t kMaxBytes = std::uint64_t{2} << 30U;
  const auto largest =
      std::ranges::max(files, {}, [](const fs::path& file) { return fs::file_size(file); });
  const auto direct = platform::File::open(largest).reopen_direct();
  if (!direct) return std::nullopt;
  const auto start = Clock::now();
  const auto bytes = static_cast<double>(read_through(*direct, kMaxBytes));
  return bytes / seconds_since(start);
}

std::optional<double> upload_speed(const Options& options) {
  constexpr std::size_t kBytes = std::size_t{256} << 20U;
  constexpr int kCopies = 4;
  Device* device = choose_provider(options).provider->device();
  if (device == nullptr) return std::nullopt;
  const auto budget = std::make_shared<MemoryBudget>(device, 0);
  const Block from(budget, MemoryKind::pinned, kBytes);
  const Block to(budget, MemoryKind::device, kBytes);
  const Stream stream(*device);
  auto start = Clock::now();
  for (int copy = 0; copy <= kCopies; ++copy) {
    stream.copy(Copy::upload, to.data(), from.data(), kBytes);
    stream.synchronize();
    if (copy == 0) start = Clock::now();
  }
  return kCopies * static_cast<double>(kBytes) / seconds_since(start);
}

std::vector<std::filesystem::path> external_data_of(const std::filesystem::path& model,
                                                    const std::filesystem::path& base_dir) {
  const auto folder = base_dir.empty() ? model.parent_path() : base_dir;
  std::vector<std::filesystem::path> files;
  ignore_errors([&] {
    for (const auto& location : external_locations(DataFile(model)))
      files.push_back(folder / path_from_utf8(location));
  });
  return files;
}

}  // namespace ortlane
