package ortlane;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/** Refuses a null argument of a public method, by its name. NullArgumentsTest tries every one. */
final class Nulls {
  private Nulls() {}

  static <T> T notNull(T argument, String name) {
    if (argument == null) {
      throw refusal(name);
    }
    return argument;
  }

  /** A copy, which no other thread can change once it has been checked. */
  static <T> List<T> noNulls(List<? extends T> argument, String name) {
    List<T> items = new ArrayList<>(notNull(argument, name));
    int index = items.indexOf(null);
    if (index >= 0) {
      throw refusal(name + "[" + index + "]");
    }
    return Collections.unmodifiableList(items);
  }

  static <T> List<T> noNulls(T[] argument, String name) {
    return noNulls(Arrays.asList(notNull(argument, name)), name);
  }

  /** {@code name} may be that of an argument's part, such as "sequences[2]". */
  static NullPointerException refusal(String name) {
    return new NullPointerException("The argument " + name + " is null.");
  }
}
