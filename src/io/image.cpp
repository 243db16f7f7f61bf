#include "io/image.h"

#include <png.h>
#include <turbojpeg.h>

#include <array>
#include <csetjmp>
#include <cstring>
#include <memory>

#include "core/non_copyable.h"
#include "io/formats.h"

namespace ortlane::io {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kPngMagic = "\x89PNG";
constexpr std::string_view kJpegMagic = "\xff\xd8\xff";
constexpr std::int64_t kRgba = 4;
/// Each scan of a progressive JPEG costs a pass over the image. Encoders write about ten.
constexpr int kMaxJpegScans = 100;

/// The pixels in the order of the file, and its EXIF data from the TIFF header on.
struct StoredImage {
  Tensor rgba;
  std::string exif;
};

Tensor allocate_rgba(std::int64_t height, std::int64_t width) {
  if (height * width > kMaxImagePixels) {
    refuse("The image is {} pixels wide and {} high, but the limit is {} pixels.", width, height,
           kMaxImagePixels);
  }
  return Tensor::empty(DType::uint8, {height, width, kRgba});
}

/// The unsigned number in `count` bytes at `offset`, or 0 if `bytes` ends before them.
std::size_t number_at(std::string_view bytes, std::size_t offset, std::size_t count,
                      bool big_endian) {
  std::size_t number = 0;
  for (std::size_t index = 0; index < count && offset + count <= bytes.size(); ++index) {
    const char byte = bytes[offset + (big_endian ? index : count - 1 - index)];
    number = number << 8U | static_cast<std::uint8_t>(byte);
  }
  return number;
}

class PngReader : NonCopyable {
 public:
  explicit PngReader(std::string_view bytes) : unread_(bytes) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  StoredImage read() {
    call([&] {
      png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning);
      info_ = png_create_info_struct(png_);
      if (info_ == nullptr) throw std::bad_alloc();
      png_set_read_fn(png_, this, on_read);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // The pixels have a limit.
      png_read_info(png_, info_);
    });
    const std::int64_t height = png_get_image_height(png_, info_);
    const std::int64_t width = png_get_image_width(png_, info_);
    StoredImage image{allocate_rgba(height, width), {}};
    call([&] {
      png_set_expand(png_);
      png_set_scale_16(png_);
      png_set_gray_to_rgb(png_);
      png_set_add_alpha(png_, 0xff, PNG_FILLER_AFTER);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      auto* const pixels = static_cast<png_bytep>(image.rgba.data());
      for (std::int64_t row = 0; row < passes * height; ++row) {
        png_read_row(png_, pixels + row % height * width * kRgba, nullptr);
      }
      png_read_end(png_, info_);
    });
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &exif) != 0) image.exif.assign(exif, exif + size);
    return image;
  }

 private:
  /// libpng's errors jump out of `calls`, which must therefore hold nothing with a destructor.
  template <class Calls>
  void call(const Calls& calls) {
    if (setjmp(on_error_) != 0) refuse("The PNG image is damaged: {}.", printable(error_.data()));
    calls();
  }

  static void on_error(png_structp png, png_const_charp message) {
    auto& self = *static_cast<PngReader*>(png_get_error_ptr(png));
    std::string_view(message).copy(self.error_.data(), self.error_.size() - 1);
    std::longjmp(self.on_error_, 1);
  }

  static void on_warning(png_structp /*png*/, png_const_charp /*message*/) {}

  static void on_read(png_structp png, png_bytep to, std::size_t count) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is cut short");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(to), count));
  }

  std::jmp_buf on_error_{};
  std::array<char, 256> error_{};
  std::string_view unread_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
};

/// Looks through the segments that come before the first scan.
std::string_view exif_of_jpeg(std::string_view bytes) {
  constexpr std::string_view kLabel = "Exif\0\0"sv;
  for (std::size_t at = 2; at + 4 <= bytes.size() && bytes[at] == '\xff';) {
    const char marker = bytes[at + 1];
    if (marker == '\xda') break;
    const std::size_t length = number_at(bytes, at + 2, 2, true);
    const std::string_view content = bytes.substr(at + 4, length - 2);
    if (marker == '\xe1' && content.starts_with(kLabel)) return content.substr(kLabel.size());
    at += marker == '\xff' ? 1 : 2 + length;  // Any number of 0xff may come before a marker.
  }
  return {};
}

/// JPEG files hold their inks inverted, so that 255 is no ink.
void cmyk_to_rgba(std::span<std::uint8_t> pixels) {
  for (std::size_t at = 0; at < pixels.size(); at += kRgba) {
    const int black = std::exchange(pixels[at + 3], std::uint8_t{0xff});
    for (std::uint8_t& ink : pixels.subspan(at, 3)) {
      ink = static_cast<std::uint8_t>((ink * black + 127) / 255);
    }
  }
}

StoredImage read_jpeg(std::string_view bytes) {
  const std::unique_ptr<void, void (*)(tjhandle)> owner(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  tjhandle jpeg = owner.get();
  if (jpeg == nullptr) throw std::bad_alloc();
  const auto check = [&](int status) {
    if (status == 0) return;
    refuse("The JPEG image is damaged or not supported: {}.", printable(tj3GetErrorStr(jpeg)));
  };
  // Otherwise what is missing from a file would be filled with grey.
  check(tj3Set(jpeg, TJPARAM_STOPONWARNING, 1));
  check(tj3Set(jpeg, TJPARAM_SCANLIMIT, kMaxJpegScans));
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  check(tj3DecompressHeader(jpeg, data, bytes.size()));
  const int height = tj3Get(jpeg, TJPARAM_JPEGHEIGHT);
  if (height < 1) refuse("The JPEG file holds no image.");
  const Tensor rgba = allocate_rgba(height, tj3Get(jpeg, TJPARAM_JPEGWIDTH));
  const int colours = tj3Get(jpeg, TJPARAM_COLORSPACE);
  const bool has_inks = colours == TJCS_CMYK || colours == TJCS_YCCK;
  const auto pixels = rgba.values<std::uint8_t>();
  check(
      tj3Decompress8(jpeg, data, bytes.size(), pixels.data(), 0, has_inks ? TJPF_CMYK : TJPF_RGBA));
  if (has_inks) cmyk_to_rgba(pixels);
  return {rgba, std::string(exif_of_jpeg(bytes))};
}

/// The value of the tag Orientation, or 0 if there is none.
std::size_t exif_orientation(std::string_view exif) {
  constexpr std::size_t kOrientationTag = 0x112;
  constexpr std::size_t kEntryBytes = 12;
  const auto number = [&](std::size_t offset, std::size_t count) {
    return number_at(exif, offset, count, exif.starts_with("MM"));
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t index = 0; index < number(directory, 2); ++index) {
    const std::size_t entry = directory + 2 + index * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const bool is_long = number(entry + 2, 2) == 4;
    return number(entry + 8, is_long ? 4 : 2);
  }
  return 0;
}

Tensor upright(const Tensor& stored, std::size_t orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const std::int64_t height = stored.shape()[0];
  const std::int64_t width = stored.shape()[1];
  // The stored image is mirrored on these axes, and then transposed.
  const bool mirrors_x =
      orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool mirrors_y =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool transposes = orientation >= 5;
  Tensor turned = Tensor::empty(
      DType::uint8, transposes ? Shape{width, height, kRgba} : Shape{height, width, kRgba});
  const auto* from = static_cast<const std::byte*>(stored.data());
  auto* const to = static_cast<std::byte*>(turned.data());
  for (std::int64_t row = 0; row < height; ++row) {
    const std::int64_t y = mirrors_y ? height - 1 - row : row;
    for (std::int64_t column = 0; column < width; ++column, from += kRgba) {
      const std::int64_t x = mirrors_x ? width - 1 - column : column;
      std::memcpy(to + (transposes ? x * height + y : y * width + x) * kRgba, from, kRgba);
    }
  }
  return turned;
}

/// Where a port has its channels, among its last three axes.
struct PixelLayout {
  std::int64_t channels = 3;
  bool channels_first = false;
};

/// Empty if the port takes no pixels.
std::optional<PixelLayout> pixel_layout_of(const Port& port) {
  if (port.kind != Value::Kind::tensor || port.dtype != DType::uint8) return std::nullopt;
  // ONNX Runtime shows an unknown rank as a scalar's.
  if (!port.shape || port.shape->empty()) return PixelLayout{};
  const std::size_t rank = port.shape->size();
  if (rank != 3 && rank != 4) return std::nullopt;
  const auto counts_channels = [](std::int64_t size) {
    return size == 1 || size == 3 || size == 4;
  };
  const std::int64_t first = (*port.shape)[rank - 3].size;
  const std::int64_t last = port.shape->back().size;
  if (counts_channels(last)) return PixelLayout{last, false};
  if (counts_channels(first)) return PixelLayout{first, true};
  return last < 0 ? std::optional(PixelLayout{}) : std::nullopt;
}

/// With the weights of ITU-R BT.601, in 16-bit fixed point.
std::uint8_t grey_of(const std::uint8_t* rgb) {
  return static_cast<std::uint8_t>((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16);
}

}  // namespace

bool is_image(std::string_view start) {
  return start.starts_with(kPngMagic) || start.starts_with(kJpegMagic);
}

Tensor read_image(std::string_view bytes) {
  const StoredImage image =
      bytes.starts_with(kPngMagic) ? PngReader(bytes).read() : read_jpeg(bytes);
  return upright(image.rgba, exif_orientation(image.exif));
}

Tensor pixels_for(const Port& port, const Tensor& rgba) {
  const auto layout = pixel_layout_of(port);
  if (!layout) {
    refuse(
        "Input {} is {}, but an image is uint8 [1,height,width,channels]. Let the Image "
        "preprocessor make the input from it: add --preprocess {}=image, with the model's mean and "
        "std.",
        quote(port.name), describe(port), printable(port.name));
  }
  const auto [channels, channels_first] = *layout;
  const std::int64_t height = rgba.shape()[0];
  const std::int64_t width = rgba.shape()[1];
  Shape shape = channels_first ? Shape{channels, height, width} : Shape{height, width, channels};
  for (std::size_t back = 1; port.shape && !port.shape->empty() && back <= 3; ++back) {
    const std::int64_t fixed = (*port.shape)[port.shape->size() - back].size;
    if (fixed < 0 || fixed == shape[3 - back]) continue;
    refuse(
        "Input {} is {}, but the image is {} pixels high and {} wide. Resize it, or give the Image "
        "preprocessor a size.",
        quote(port.name), describe(port), height, width);
  }
  if (!port.shape || port.shape->size() != 3) shape.insert(shape.begin(), 1);

  Tensor pixels = Tensor::empty(DType::uint8, shape);
  const std::int64_t count = height * width;
  const auto* from = static_cast<const std::uint8_t*>(rgba.data());
  auto* const to = static_cast<std::uint8_t*>(pixels.data());
  for (std::int64_t pixel = 0; pixel < count; ++pixel, from += kRgba) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      to[channels_first ? channel * count + pixel : pixel * channels + channel] =
          channels == 1 ? grey_of(from) : from[channel];
    }
  }
  return pixels;
}

}  // namespace ortlane::io
