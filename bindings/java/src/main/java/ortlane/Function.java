package ortlane;

import java.lang.foreign.MemorySegment;
import java.util.Locale;

/**
 * The functions of ortlane.h, named as there without the prefix. Each is found at its first use.
 */
enum Function {
  ADD_PACKAGE_FOLDER,
  CANCEL_TOKEN_CANCEL,
  CANCEL_TOKEN_FREE,
  CANCEL_TOKEN_NEW,
  COMPLETIONS_NEW,
  COMPLETIONS_WAIT,
  ERROR_CODE,
  ERROR_FREE,
  ERROR_MESSAGE,
  ERROR_ORT_STATUS,
  FUTURE_CANCEL,
  FUTURE_FREE,
  FUTURE_GET,
  FUTURE_NOTIFY,
  HISTOGRAMS_FREE,
  LOG_RECORD_FREE,
  LOG_TAKE,
  LOG_TO_NOWHERE,
  LOG_TO_QUEUE,
  MARK_FREE,
  MARK_PASSED,
  MODEL_BUFFER,
  MODEL_CLOSE,
  MODEL_DEVICE,
  MODEL_FREE,
  MODEL_HISTOGRAMS,
  MODEL_LOAD,
  MODEL_LOAD_BYTES,
  MODEL_MARK,
  MODEL_METADATA,
  MODEL_PORTS,
  MODEL_QUEUE_LIMIT,
  MODEL_REPORT_JSON,
  MODEL_REPORT_TEXT,
  MODEL_RUN,
  MODEL_RUN_SEQUENCES,
  MODEL_SEQUENCE,
  MODEL_SLOT,
  MODEL_STATS,
  MODEL_SUBMIT,
  MODEL_TRIM,
  MODEL_TUNE,
  MODEL_TUNE_SHAPES,
  MODEL_WARM_UP,
  MODEL_WARM_UP_SHAPES,
  OPTIONS_FREE,
  OPTIONS_NEW,
  OPTIONS_SET,
  OPTIONS_SET_CONSTANT,
  OPTIONS_SET_ENTRY,
  OPTIONS_SET_PROGRESS,
  OUTPUTS_FIND,
  OUTPUTS_FREE,
  PIPELINE_NEW,
  RUNTIME_DESCRIBE,
  SEQUENCE_CLOSE,
  SEQUENCE_FORK,
  SEQUENCE_FREE,
  SEQUENCE_RESET,
  SEQUENCE_RUN,
  SEQUENCE_STATE,
  SEQUENCE_SUBMIT,
  SLOT_FREE,
  SLOT_INPUTS,
  SLOT_RUN,
  SLOT_SUBMIT,
  TENSOR_COPY,
  TENSOR_EMPTY,
  TENSOR_TO_HOST,
  TENSOR_USE_ON,
  TENSOR_WRAP,
  TEXT_FREE,
  TUNING_FREE,
  TUNING_JSON,
  TUNING_TEXT,
  USE_RUNTIME_LIBRARY,
  VALUE_DESCRIBE,
  VALUE_FREE,
  VALUE_ITEM,
  VALUE_MAP_KEYS,
  VALUE_MAP_VALUES,
  VALUE_NEW_MAP,
  VALUE_NEW_NONE,
  VALUE_NEW_SEQUENCE,
  VALUE_SHARE,
  VERSION,
  WAIT_AT_EXIT;

  /** Threads may race to set it: a segment's fields are final. */
  private MemorySegment address;

  MemorySegment address() {
    MemorySegment found = address;
    if (found == null) {
      address = found = Library.find("ortlane_" + name().toLowerCase(Locale.ROOT));
    }
    return found;
  }

  long invoke(long... arguments) {
    return Downcall.invoke(address(), arguments);
  }

  /** Throws an {@code ortlane_error}, unless it is null. */
  static void check(long error) {
    if (error == 0) {
      return;
    }
    try {
      throw new OrtlaneException(
          ErrorCode.of((int) ERROR_CODE.invoke(error)),
          Memory.ALL.getString(ERROR_MESSAGE.invoke(error)),
          (int) ERROR_ORT_STATUS.invoke(error));
    } finally {
      ERROR_FREE.invoke(error);
    }
  }
}
