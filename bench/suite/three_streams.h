#pragma once

#include <cstdint>
#include <filesystem>

#include "runtime/baselines.h"

namespace ortlane {

/// Stock ONNX Runtime under the data path that chess engines build by hand: a pool of pinned slots,
/// packed planes, a stream each for uploads, compute and downloads, and one mutex around the
/// queueing. A call takes the masks, then the values, of up to `max_rows` positions. Its results
/// are read in place: they hold their slot, and must go before the rival does.
RunFunction three_stream_rival(const std::filesystem::path& file, Device& device,
                               std::int64_t max_rows);

}  // namespace ortlane
