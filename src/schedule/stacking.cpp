#include "schedule/stacking.h"

#include "core/dtypes.h"
#include "core/text.h"
#include "schedule/delivery.h"

namespace ortlane {
namespace {

bool is_same_for_all_rows(const RowLayout& layout, std::size_t port, bool differ_only_in_rows) {
  return differ_only_in_rows && !layout.outputs[port] && !layout.unsplittable[port];
}

bool has_size_on(const Shape& shape, std::optional<int> axis, std::size_t size) {
  return axis && std::cmp_less(*axis, shape.size()) && std::cmp_equal(shape[*axis], size);
}

}  // namespace

std::vector<Value> stack_rows(const TensorCopier& copier, const Signature& signature,
                              const RowLayout& layout, const Request& request,
                              const std::vector<std::vector<Value>>& rows,
                              bool differ_only_in_rows) {
  OutputAssembler assembler(copier, signature, request);
  TensorCopier::CopyBatch copies(copier, request);
  for (std::size_t fetch = 0; fetch < request.fetches.size(); ++fetch) {
    const std::size_t port = request.fetches[fetch].port;
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const Value& value = rows[row][fetch];
      if (value.kind() != Value::Kind::tensor || is_packed(value.tensor().dtype())) {
        fail(ErrorCode::unsupported, "Output {} is a {}, which cannot be stacked. Leave it out.",
             quote(signature.outputs[port].name), signature.outputs[port].type);
      }
      const Tensor& made = value.tensor();
      Shape shape = made.shape();
      if (is_same_for_all_rows(layout, port, differ_only_in_rows)) {
        assembler.put(fetch, made.view(), shape, std::nullopt, copies);
        break;
      }
      int axis = layout.outputs[port].value_or(0);
      if (!has_size_on(shape, layout.outputs[port], 1)) {
        shape.insert(shape.begin(), 1);
        axis = 0;
      }
      const OutputAssembler::Rows one{.axis = axis,
                                      .to = static_cast<std::int64_t>(row),
                                      .count = 1,
                                      .total = std::ssize(rows)};
      assembler.put(fetch, {made.data(), made.dtype(), shape, made.location()}, shape, one, copies);
    }
  }
  copies.finish();
  return assembler.take();
}

std::vector<std::vector<Value>> unstack_rows(const RowLayout& layout, const Request& request,
                                             const std::vector<Value>& stacked, std::size_t count,
                                             bool differ_only_in_rows) {
  std::vector rows(count, stacked);
  const TensorCopier on_host(nullptr);
  TensorCopier::CopyBatch copies(on_host, request);
  for (std::size_t fetch = 0; fetch < stacked.size(); ++fetch) {
    const std::size_t port = request.fetches[fetch].port;
    if (stacked[fetch].kind() != Value::Kind::tensor ||
        is_same_for_all_rows(layout, port, differ_only_in_rows)) {
      continue;
    }
    const TensorView& all = stacked[fetch].tensor().view();
    const bool has_axis = has_size_on(all.shape(), layout.outputs[port], count);
    const int axis = has_axis ? *layout.outputs[port] : 0;
    Shape extent = all.shape();
    extent[axis] = 1;
    const Shape shape(extent.begin() + (has_axis ? 0 : 1), extent.end());
    for (std::size_t row = 0; row < count; ++row) {
      const Tensor one = Tensor::empty(all.dtype(), extent);
      copies.copy(all, {axis, static_cast<std::int64_t>(row)}, one, {}, extent);
      rows[row][fetch] = Tensor({one.data(), one.dtype(), shape}, one.storage());
    }
  }
  return rows;
}

}  // namespace ortlane
