#include "kernels/preprocess.h"

namespace ortlane::preprocessors {
namespace {

constexpr std::int64_t kSide = 8;

// clang-format off
ORTLANE_PORTABLE(kText,
  constexpr Index kPlaneSize = 64;

  /// A row is one plane, and a column is one pack of it. `T` is an integer as wide as a value.
  template <class T>
  struct ExpandPlanes {
    const std::uint64_t* masks;
    const T* values;
    T* planes;

    void operator()(Index column, Index plane, auto memory) const {
      const Index first = column * Pack<T>::kSize;
      const auto mask = static_cast<std::uint32_t>(memory.load(masks + plane) >> first);
      const T value = memory.load(values + plane);
      Pack<T> pack;
      for (Index bit = 0; bit < Pack<T>::kSize; ++bit) {
        // Without a branch, which a CPU could not predict.
        pack.values[bit] = static_cast<T>(value & (0U - ((mask >> bit) & 1U)));
      }
      store_pack(planes + plane * kPlaneSize + first, pack, Pack<T>::kSize, memory);
    }
  };
)
// clang-format on

template <class T>
KernelStageSpec expansion() {
  const std::string type = format("ExpandPlanes<std::uint{}_t>", 8 * sizeof(T));
  KernelStageSpec operation{{make_kernel<ExpandPlanes<T>>("bit_planes", type, kText)}};
  operation.compute = [](const KernelCall& call) {
    const ExpandPlanes<T> body{static_cast<const std::uint64_t*>(call.feeds[0].data()),
                               static_cast<const T*>(call.feeds[1].data()),
                               static_cast<T*>(call.outputs[0])};
    call.launch(0, &body, {packs_for<T>(kPlaneSize), call.feeds[0].size()});
  };
  return operation;
}

/// The sizes of one plane.
Shape plane_shape(const ProcessorSpec& spec, const std::vector<Dimension>& dimensions) {
  const Shape sizes = dimensions.size() == 3 ? Shape{kSide * kSide} : Shape{kSide, kSide};
  bool fits = dimensions.size() == 2 + sizes.size();
  for (std::size_t axis = 2; fits && axis < dimensions.size(); ++axis) {
    fits = dimensions[axis].size < 0 || dimensions[axis].size == sizes[0];
  }
  if (!fits) spec.refuse("it gives [batch,planes,8,8] or [batch,planes,64]");
  return sizes;
}

}  // namespace

KernelStageSpec bit_planes(const ProcessorSpec& spec) {
  spec.allow_settings({});
  KernelStageSpec operation = spec.for_target_type([]<class T>(std::string_view /*type*/) {
    return expansion<std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint32_t>>();
  });

  const auto dimensions = spec.dimensions(4);
  const Shape plane = plane_shape(spec, dimensions);
  const std::vector packed{dimensions[0], dimensions[1]};
  const std::string masks = spec.target().name + ".masks";
  const std::string values = spec.target().name + ".values";
  operation.inputs = {tensor_port(masks, DType::uint64, packed),
                      tensor_port(values, spec.target().dtype, packed)};
  operation.check = [=](Feeds feeds) {
    Shape shape = feeds[0].shape();
    if (feeds[1].shape() != shape) {
      fail(ErrorCode::invalid_argument,
           "Input {} is {} but {} is {}. Give one value for each mask.", quote(masks),
           describe(shape), quote(values), describe(feeds[1].shape()));
    }
    shape.insert(shape.end(), plane.begin(), plane.end());
    return std::vector<Shape>{shape};
  };
  return operation;
}

}  // namespace ortlane::preprocessors
