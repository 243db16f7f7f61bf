#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <system_error>

#include "core/errors.h"
#include "core/text.h"
#include "device/cuda/cufile.h"
#include "platform/library_names.h"
#include "platform/process.h"
#include "runtime/cuda_libraries.h"
#include "weights/chunks.h"
#include "weights/read_weights.h"

namespace ortlane {
namespace {

using platform::File;

// With two chunks each, these hold 64 MiB of pinned memory, whatever the model's size.
constexpr int kMaxDeviceReaders = 16;
// A smaller file is read in a moment either way, and is then in the page cache for the next load.
constexpr std::uint64_t kMinDirectBytes = std::uint64_t{16} << 20U;

bool is_worth_direct_reads(const DataFile& file) {
  if (file.size() < kMinDirectBytes) return false;
  const DataFile::Reader reader(file);
  return !file.path().empty() && reader.file()->is_cold();
}

/// Fills one pinned buffer while the other uploads.
class StagingReader : NonCopyable {
 public:
  StagingReader(const std::shared_ptr<MemoryBudget>& budget,
                const std::map<const DataFile*, bool>& cold, std::atomic<bool>& read_directly)
      : cold_(cold),
        read_directly_(read_directly),
        current_(budget->device()),
        pinned_(budget, MemoryKind::pinned, 2 * kBufferBytes + File::kDirectAlignment),
        stream_(budget->device()),
        uploaded_{Event(budget->device()), Event(budget->device())} {}

  ~StagingReader() {
    ignore_errors([&] { stream_.synchronize(); });
  }

  /// Returns when all that it has read has arrived.
  void read_all(const NextChunk& next) {
    while (const Chunk* chunk = next()) read(*chunk);
    stream_.synchronize();
  }

 private:
  static constexpr std::size_t kBufferBytes = kChunkBytes + 2 * File::kDirectAlignment;

  void read(const Chunk& chunk) {
    turn_ = 1 - turn_;
    uploaded_.at(turn_).synchronize();
    std::byte* start = fill(buffer(turn_), chunk);
    // Weights that follow each other in the file and on the device go in one copy.
    Piece run = chunk.pieces.front();
    run.bytes = 0;
    const auto upload = [&] {
      stream_.copy(Copy::upload, run.to, start + (run.offset - chunk.extent.start), run.bytes);
    };
    for (const Piece& piece : chunk.pieces) {
      to_host_order({start + (piece.offset - chunk.extent.start), piece.bytes}, piece.dtype);
      if (piece.offset == run.offset + run.bytes && piece.to == run.to + run.bytes) {
        run.bytes += piece.bytes;
        continue;
      }
      upload();
      run = piece;
    }
    upload();
    uploaded_.at(turn_).record(stream_.handle());
  }

  std::byte* buffer(std::size_t index) const {
    const auto address = reinterpret_cast<std::uintptr_t>(pinned_.data());
    return pinned_.data() + (round_up(address, File::kDirectAlignment) - address) +
           index * kBufferBytes;
  }

  /// Returns where in `to` the chunk starts.
  std::byte* fill(std::byte* to, const Chunk& chunk) {
    if (!reader_ || &reader_->source() != chunk.file) {
      reader_.emplace(*chunk.file);
      direct_ = cold_.at(chunk.file) ? reader_->file()->reopen_direct() : std::nullopt;
    }
    const std::size_t lead = chunk.extent.start % File::kDirectAlignment;
    const std::size_t wanted = lead + chunk.extent.size();
    try {
      if (direct_ && direct_->read(chunk.extent.start - lead, to,
                                   round_up(wanted, File::kDirectAlignment)) >= wanted) {
        read_directly_ = true;
        return to + lead;
      }
    } catch (const std::system_error&) {
      direct_.reset();  // The plain read succeeds, or says why not.
    }
    reader_->read(chunk.extent.start, to, chunk.extent.size());
    return to;
  }

  const std::map<const DataFile*, bool>& cold_;
  std::atomic<bool>& read_directly_;
  DeviceGuard current_;
  Block pinned_;
  Stream stream_;
  std::array<Event, 2> uploaded_;
  std::size_t turn_ = 0;
  std::optional<DataFile::Reader> reader_;
  std::optional<File> direct_;
};

void read_with_cufile(Device& device, const cuda::CuFile& api, const NextChunk& next) {
  const DeviceGuard current(device);
  std::optional<DataFile::Reader> reader;
  std::optional<File> direct;
  std::optional<cuda::CuFile::Handle> handle;
  while (const Chunk* chunk = next()) {
    if (!reader || &reader->source() != chunk->file) {
      handle.reset();
      reader.emplace(*chunk->file);
      direct = reader->file()->reopen_direct();
      handle.emplace(api, direct ? *direct : *reader->file());
    }
    for (const Piece& piece : chunk->pieces) {
      if (handle->read(piece.offset, piece.to, piece.bytes)) continue;
      fail(ErrorCode::unavailable, "cuFile could not read {}", chunk->file->name());
    }
  }
}

cuda::CuFile start_cufile(Device& device) {
  if (platform::kIsWindows) fail(ErrorCode::unavailable, "cuFile needs Linux");
  const std::string name = platform::library_name(platform::KnownLibrary::cufile);
  const auto path = load_nvidia_library(name);
  const auto library = path.empty() ? std::nullopt : platform::Library::open(path);
  if (!library || std::endian::native != std::endian::little) {
    fail(ErrorCode::unavailable, "{} is missing (pip install nvidia-cufile)", name);
  }
  const DeviceGuard current(device);
  return cuda::CuFile(*library);
}

struct CuFileOutcome {
  std::string route{};    ///< Empty if cuFile read nothing.
  std::string refusal{};  ///< Why not, if it was asked to.
};

/// Reads the chunks of the user's own files through cuFile, and removes them.
CuFileOutcome read_through_cufile(std::vector<Chunk>& chunks,
                                  const std::map<const DataFile*, bool>& cold, Device& device,
                                  const Options& options) {
  const bool asked = options.direct_storage == DirectStorage::on;
  if (options.direct_storage == DirectStorage::off || !(asked || platform::has_nvidia_fs())) {
    return {};
  }
  const auto theirs = std::ranges::stable_partition(chunks, [&](const Chunk& chunk) {
    return chunk.file->path().empty() || !(asked || cold.at(chunk.file));
  });
  if (theirs.empty()) return {};
  try {
    const cuda::CuFile api = start_cufile(device);
    read_chunks(theirs, kMaxDeviceReaders, options,
                [&](const NextChunk& next) { read_with_cufile(device, api, next); });
    chunks.erase(theirs.begin(), theirs.end());
    return {.route = api.route()};
  } catch (const Error& failure) {
    if (failure.code() != ErrorCode::unavailable) throw;
    return {.refusal = asked ? failure.what() : ""};
  }
}

}  // namespace

LoadedWeights read_to_device(std::span<const Weight> weights,
                             const std::shared_ptr<MemoryBudget>& budget, const Options& options) {
  LoadedWeights loaded;
  std::size_t total = 0;
  for (const Weight& weight : weights) total += round_up(weight.bytes);
  const auto block =
      std::make_shared<Block>(budget, MemoryKind::device, std::max(total, kAlignment));
  std::vector<std::byte*> targets;
  std::map<const DataFile*, bool> cold;
  std::byte* next = block->data();
  for (const Weight& weight : weights) {
    loaded.tensors.push_back({weight.name, Tensor::wrap(next, weight.dtype, weight.shape,
                                                        budget->device().location(), block)});
    targets.push_back(std::exchange(next, next + round_up(weight.bytes)));
    if (!cold.contains(weight.file.get()))
      cold[weight.file.get()] = is_worth_direct_reads(*weight.file);
  }

  auto chunks = cut_into_chunks(weights, targets);
  const auto cufile = read_through_cufile(chunks, cold, budget->device(), options);
  loaded.route = cufile.route;
  if (chunks.empty() && !loaded.route.empty()) return loaded;
  // Reads from a disk wait rather than compute, so they gain from more threads than cores.
  const bool waits = std::ranges::any_of(cold, [](const auto& file) { return file.second; });
  std::atomic<bool> read_directly = false;
  read_chunks(chunks,
              waits ? kMaxDeviceReaders : std::min(platform::core_count(), kMaxDeviceReaders),
              options, [&](const NextChunk& next_chunk) {
                StagingReader(budget, cold, read_directly).read_all(next_chunk);
              });
  if (loaded.route.empty()) loaded.route = read_directly ? "direct I/O" : "plain reads";
  if (!cufile.refusal.empty()) loaded.route += ", because " + cufile.refusal;
  return loaded;
}

}  // namespace ortlane
