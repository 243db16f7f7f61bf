#include "core/text.h"
#include "fuzz/targets.h"
#include "io/formats.h"
#include "io/image.h"
#include "io/numbers.h"

namespace ortlane::fuzz {
namespace {

using io::NamedTensor;

std::string saved(const Tensor& tensor) {
  const auto [header, data] = io::encode_npy(tensor);
  return header + std::string(static_cast<const char*>(data.data()), data.size_bytes());
}

/// Returns false for a refusal, which must blame the input.
template <class Action>
bool succeeds(const Action& action) try {
  action();
  return true;
} catch (const Error& error) {
  if (error.code() != kInvalid) throw;
  require(printable(error.what()) == error.what(), "A message is safe to print.");
  return false;
}

void use(const NamedTensor& named, std::size_t salt) {
  std::string file;
  if (!succeeds([&] { file = saved(named.tensor); })) return;
  require(saved(io::read_npy(file)) == file, "A saved tensor reads as it was.");
  constexpr std::size_t kTypes = static_cast<std::size_t>(DType::int2);
  succeeds([&] { io::convert(named, static_cast<DType>(1 + salt % kTypes)); });
}

template <class Read>
bool read_and_use(std::string_view bytes, const Read& read) {
  std::vector<NamedTensor> tensors;
  if (!succeeds([&] { tensors = read(bytes); })) return false;
  for (const NamedTensor& named : tensors) use(named, std::hash<std::string_view>()(bytes));
  return true;
}

/// As `ortlane run --max-batch` does.
void read_in_parts(const io::OpenTensor& tensor) {
  if (!tensor.read_rows) {
    tensor.read_all();
    return;
  }
  tensor.read_rows(tensor.shape[0] / 2);
  tensor.read_rows(tensor.shape[0] - tensor.shape[0] / 2);
}

}  // namespace

bool npy(std::string_view bytes) {
  return read_and_use(bytes,
                      [](auto file) { return std::vector<NamedTensor>{{{}, io::read_npy(file)}}; });
}

bool npz(std::string_view bytes) {
  const auto read_at = [bytes](std::uint64_t offset, void* to, std::size_t count) -> std::size_t {
    return offset < bytes.size() ? bytes.copy(static_cast<char*>(to), count, offset) : 0;
  };
  const bool in_parts = succeeds([&] {
    for (const auto& tensor : io::open_npz(bytes.size(), read_at)) read_in_parts(tensor);
  });
  require(read_and_use(bytes, io::read_npz) == in_parts, "Streaming accepts the same archives.");
  return in_parts;
}

bool pb(std::string_view bytes) {
  return read_and_use(bytes, [](auto file) { return std::vector{io::read_tensor_proto(file)}; });
}

bool json(std::string_view bytes) { return read_and_use(bytes, io::read_json); }

bool safetensors(std::string_view bytes) { return read_and_use(bytes, io::read_safetensors); }

bool image(std::string_view bytes) {
  return succeeds([&] { io::read_image(bytes); });
}

}  // namespace ortlane::fuzz
