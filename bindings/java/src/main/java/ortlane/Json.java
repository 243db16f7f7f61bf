package ortlane;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/**
 * A value in the JSON that the library writes. The JDK has no parser, and the jar has no dependency.
 *
 * @param value a map or a list of values, or the text of any other
 */
record Json(Object value) {
  static Json parse(String document) {
    try {
      return new Parser(document).value();
    } catch (IndexOutOfBoundsException | NumberFormatException e) {
      throw OrtlaneException.invalid("The report is not JSON: %s", e.getMessage());
    }
  }

  Json get(String key) {
    if (value instanceof Map<?, ?> members && members.get(key) instanceof Json member) {
      return member;
    }
    throw OrtlaneException.invalid(
        "The report has no \"%s\". Use the library that suits this jar.", key);
  }

  String asString() {
    return (String) value;
  }

  boolean asBoolean() {
    return Boolean.parseBoolean(asString());
  }

  int asInt() {
    return Integer.parseInt(asString());
  }

  long asLong() {
    return asString().startsWith("-")
        ? Long.parseLong(asString())
        : Long.parseUnsignedLong(asString());
  }

  double asDouble() {
    // JSON has no spelling for a number that is not finite, so the library writes null.
    return value.equals("null") ? Double.NaN : Double.parseDouble(asString());
  }

  Map.Entry<String, String> asSetting() {
    return Map.entry(get("name").asString(), get("text").asString());
  }

  <T> List<T> asList(Function<Json, T> read) {
    return ((List<?>) value).stream().map(Json.class::cast).map(read).toList();
  }

  <T> Map<String, T> asMap(Function<Json, T> read) {
    Map<String, T> map = new LinkedHashMap<>();
    ((Map<?, ?>) value).forEach((key, member) -> map.put((String) key, read.apply((Json) member)));
    return Collections.unmodifiableMap(map);
  }

  private static final class Parser {
    private final String text;
    private int at;

    Parser(String text) {
      this.text = text;
    }

    Json value() {
      if (take('{')) {
        Map<String, Json> members = new LinkedHashMap<>();
        while (!take('}')) {
          String key = value().asString();
          take(':');
          members.put(key, value());
          take(',');
        }
        return new Json(members);
      }
      if (take('[')) {
        List<Json> items = new ArrayList<>();
        while (!take(']')) {
          items.add(value());
          take(',');
        }
        return new Json(items);
      }
      return new Json(take('"') ? restOfString() : word());
    }

    /** Skips spaces, and then {@code wanted} if it is next. */
    private boolean take(char wanted) {
      while (Character.isWhitespace(text.charAt(at))) {
        at++;
      }
      boolean found = text.charAt(at) == wanted;
      at += found ? 1 : 0;
      return found;
    }

    /** A number, true, false or null. */
    private String word() {
      int start = at++;
      while (",]}".indexOf(text.charAt(at)) < 0) {
        at++;
      }
      return text.substring(start, at).strip();
    }

    private String restOfString() {
      StringBuilder string = new StringBuilder();
      for (char next = text.charAt(at++); next != '"'; next = text.charAt(at++)) {
        string.append(next == '\\' ? escaped() : next);
      }
      return string.toString();
    }

    private char escaped() {
      char letter = text.charAt(at++);
      if (letter != 'u') {
        return "\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(letter));
      }
      at += 4;
      return (char) Integer.parseInt(text, at - 4, at, 16);
    }
  }
}
