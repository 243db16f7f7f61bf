#include <algorithm>

#include "platform/process.h"
#include "weights/byte_order.h"
#include "weights/chunks.h"
#include "weights/read_weights.h"

namespace ortlane {
namespace {

constexpr int kMaxHostReaders = 16;

class HostReader final : public ChunkReader {
 public:
  void read(const Chunk& chunk) override {
    if (!reader_ || &reader_->source() != chunk.file) reader_.emplace(*chunk.file);
    for (const Piece& piece : chunk.pieces) {
      reader_->read(piece.offset, piece.to, piece.bytes);
      to_host_order({piece.to, piece.bytes}, piece.dtype);
    }
  }

 private:
  std::optional<DataFile::Reader> reader_;
};

}  // namespace

LoadedWeights read_to_host(std::span<const Weight> weights,
                           const std::shared_ptr<MemoryBudget>& budget, const Options& options) {
  LoadedWeights loaded{{}, "plain reads"};
  std::vector<std::byte*> targets;
  for (const Weight& weight : weights) {
    const auto block = std::make_shared<Block>(budget, MemoryKind::host, weight.bytes);
    targets.push_back(block->data());
    loaded.tensors.push_back(
        {weight.name, Tensor::wrap(block->data(), weight.dtype, weight.shape, {}, block)});
  }
  read_chunks(cut_into_chunks(weights, targets), std::min(platform::core_count(), kMaxHostReaders),
              options, [] { return std::make_unique<HostReader>(); });
  return loaded;
}

}  // namespace ortlane
