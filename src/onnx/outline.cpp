#include "onnx/outline.h"

#include <array>

#include "core/text.h"
#include "onnx/wire.h"

namespace ortlane {
namespace {

enum class Message { model, function, graph, node, attribute, sparse, tensor, output };

/// A field of `parent` that holds a `child`. The numbers are those of onnx.proto.
struct Nesting {
  Message parent;
  std::uint32_t field;
  Message child;
};

constexpr std::array kNestings{
    Nesting{Message::model, 7, Message::graph},
    Nesting{Message::model, 25, Message::function},
    Nesting{Message::function, 7, Message::node},
    Nesting{Message::function, 11, Message::attribute},
    Nesting{Message::graph, 1, Message::node},
    Nesting{Message::graph, 5, Message::tensor},
    Nesting{Message::graph, 12, Message::output},
    Nesting{Message::graph, 15, Message::sparse},
    Nesting{Message::node, 5, Message::attribute},
    Nesting{Message::attribute, 5, Message::tensor},
    Nesting{Message::attribute, 6, Message::graph},
    Nesting{Message::attribute, 10, Message::tensor},
    Nesting{Message::attribute, 11, Message::graph},
    Nesting{Message::attribute, 22, Message::sparse},
    Nesting{Message::attribute, 23, Message::sparse},
    Nesting{Message::sparse, 1, Message::tensor},
    Nesting{Message::sparse, 2, Message::tensor},
};

constexpr std::uint32_t kName = 1;  // Of a node's input, and of a graph's output.
constexpr std::uint32_t kExternalData = 13;
constexpr int kMaxDepth = 200;  // Twice protobuf's own limit.

void read_external_entry(std::string_view entry, Outline& outline) {
  std::string_view key;
  std::string_view value;
  wire::Reader reader(entry);
  while (const auto field = reader.next()) {
    if (field->number == 1) key = field->bytes;
    if (field->number == 2) value = field->bytes;
  }
  if (key == "location") outline.external_files.emplace(value);
}

void walk(Message kind, std::string_view message, int depth, Outline& outline) {
  if (depth > kMaxDepth) {
    fail(ErrorCode::invalid_model, "its messages are nested more than {} deep", kMaxDepth);
  }
  wire::Reader reader(message);
  while (const auto field = reader.next()) {
    if (field->type != wire::Type::bytes) continue;
    if ((kind == Message::node || kind == Message::output) && field->number == kName) {
      outline.used_names.emplace(field->bytes);
    }
    if (kind == Message::tensor && field->number == kExternalData) {
      read_external_entry(field->bytes, outline);
    }
    for (const auto& nesting : kNestings) {
      if (nesting.parent == kind && nesting.field == field->number) {
        walk(nesting.child, field->bytes, depth + 1, outline);
      }
    }
  }
}

}  // namespace

Outline read_outline(std::string_view model) {
  Outline outline;
  walk(Message::model, model, 0, outline);
  return outline;
}

bool is_ort_format(std::string_view start) {
  return start.size() >= 8 && start.substr(4, 4) == "ORTM";
}

std::string_view name_impostor(std::string_view start) {
  if (start.empty()) return "empty. Download or export it again";
  if (start.starts_with("version https://git-lfs")) {
    return "a Git LFS pointer. Fetch the model with `git lfs pull`";
  }
  if (start.starts_with("PK\x03\x04") || start.starts_with("\x80\x02")) {
    return "a zip archive or a PyTorch checkpoint. Unpack it, or export it with torch.onnx.export";
  }
  const auto first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  if (first != std::string_view::npos && start[first] == '<') {
    return "a web page. Download the model from its raw address";
  }
  return {};
}

}  // namespace ortlane
