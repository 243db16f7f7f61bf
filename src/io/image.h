#pragma once

#include <string_view>

#include "ortlane/port.h"
#include "ortlane/tensor.h"

namespace ortlane::io {

/// Whether these first bytes are those of a PNG or JPEG file.
bool is_image(std::string_view start);

/// Decodes a PNG or JPEG file to uint8 [height, width, 4]: red, green, blue and alpha, turned as
/// its EXIF orientation says. Colour profiles and gamma are not applied.
Tensor read_image(std::string_view bytes);

/// The result of `read_image`, with the channels and the axes that `port` takes. Throws unless the
/// port takes uint8 pixels of that size.
Tensor pixels_for(const Port& port, const Tensor& rgba);

}  // namespace ortlane::io
