#pragma once

#include "core/state_patterns.h"
