#include "io/tensor_file.h"

#include <array>
#include <cerrno>
#include <fstream>
#include <set>
#include <system_error>

#include "io/checks.h"
#include "io/json.h"
#include "io/npy.h"
#include "io/npy_header.h"
#include "io/npz.h"
#include "io/tensor_proto.h"

namespace ortlane::io {
namespace {

void check_size(std::uint64_t bytes) {
  if (bytes > kMaxFileBytes)
    refuse("It is larger than the limit of {}.", describe_bytes(kMaxFileBytes));
}

std::string read_bytes(const std::filesystem::path& path) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (error) refuse("{}.", error.message());
  std::string bytes;
  if (is_regular_file(status)) {
    const std::uint64_t size = std::filesystem::file_size(path);
    check_size(size);
    bytes.reserve(size);
  } else if (!is_fifo(status)) {
    refuse("It is {}, not a file.", is_directory(status) ? "a folder" : "a device");
  }
  std::ifstream file(path, std::ios::binary);
  std::array<char, 65536> block{};
  while (file) {
    file.read(block.data(), block.size());
    bytes.append(block.data(), static_cast<std::size_t>(file.gcount()));
    check_size(bytes.size());
  }
  if (!file.eof()) refuse("{}.", std::generic_category().message(errno));
  return bytes;
}

/// The content decides where it can: numpy.save and numpy.savez write to a file of any name.
std::vector<NamedTensor> parse(std::string_view bytes, std::string_view extension) {
  if (bytes.empty()) refuse("It is empty.");
  if (bytes.starts_with(kNpyMagic)) return {{{}, read_npy(bytes)}};
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6")) return read_npz(bytes);
  if (bytes.starts_with("version https://git-lfs")) {
    refuse("It is a Git LFS pointer, not the data. Run \"git lfs pull\".");
  }
  if (extension == ".pb") return {read_tensor_proto(bytes)};
  if (extension == ".json" || bytes.starts_with('[') || bytes.starts_with('{')) {
    return read_json(bytes);
  }
  refuse("It is not a .npy, .npz, .pb or .json file: it starts with {}.",
         quote(bytes.substr(0, 24)));
}

}  // namespace

std::vector<NamedTensor> read_tensor_file(const std::filesystem::path& path) {
  try {
    auto tensors = parse(read_bytes(path), extension_of(path));
    std::set<std::string_view> names;
    for (const auto& named : tensors) {
      if (!names.insert(named.name).second) refuse("It has {} twice.", quote(named.name));
    }
    return tensors;
  } catch (const Error& error) {
    fail(error.code(), "Cannot read {}. {}", quote(path.string()), error.what());
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::out_of_memory, "Cannot read {}. The host has no room for it.",
         quote(path.string()));
  }
}

std::string extension_of(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return extension;
}

}  // namespace ortlane::io
