#pragma once

// The whole C++ API.

#include "ortlane/dtype.h"
#include "ortlane/error.h"
#include "ortlane/future.h"
#include "ortlane/log.h"
#include "ortlane/model.h"
#include "ortlane/options.h"
#include "ortlane/pipeline.h"
#include "ortlane/port.h"
#include "ortlane/postprocess.h"
#include "ortlane/preprocess.h"
#include "ortlane/report.h"
#include "ortlane/runtime.h"
#include "ortlane/sequence.h"
#include "ortlane/slot.h"
#include "ortlane/tensor.h"
#include "ortlane/value.h"
