#!/usr/bin/env bash
# Runs a command with a JDK and Maven on the PATH. Either is fetched into build/java if the machine's
# is missing or too old. Usage: with-tools.sh COMMAND...
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
tools=$root/build/java

fetch() {
  [ -e "$tools/$1/.complete" ] && return
  echo "Fetching $2" >&2
  "$root/.venv/bin/python" "$root/scripts/fetch_deps.py" "$tools/$1" "$2"
  touch "$tools/$1/.complete"
}

is_recent_jdk() {
  [ -x "$1/bin/javac" ] && grep -Eqs '^JAVA_VERSION="(2[2-9]|[3-9][0-9])' "$1/release"
}

has_recent_maven() {
  local mvn
  mvn=$(command -v mvn) &&
    ls "$(dirname "$(readlink -f "$mvn")")/../lib" 2>/dev/null |
    grep -E '^maven-core-(3\.(9|[1-9][0-9])|[4-9])\.' >/dev/null
}

if ! is_recent_jdk "${JAVA_HOME:-}"; then
  JAVA_HOME=$(dirname "$(dirname "$(readlink -f "$(command -v javac || echo /)")")")
fi
if ! is_recent_jdk "$JAVA_HOME"; then
  # The oldest that ortlane supports. conda-forge's builds from 24 on cannot run jlink.
  fetch jdk 'openjdk ==22.0.1'
  JAVA_HOME=$tools/jdk/lib/jvm
  # Trust what the machine trusts, as its own JDKs do: a company's proxy may depend on it.
  for store in /etc/ssl/certs/java/cacerts /etc/pki/java/cacerts; do
    [ ! -r $store ] || MAVEN_OPTS="-Djavax.net.ssl.trustStore=$store ${MAVEN_OPTS:-}"
  done
fi
if ! has_recent_maven; then
  fetch maven 'maven ==3.9.16'
  PATH=$tools/maven/bin:$PATH
fi

# Maven ends before the optimising compiler would pay off.
export JAVA_HOME PATH=$JAVA_HOME/bin:$PATH MAVEN_OPTS="-XX:TieredStopAtLevel=1 ${MAVEN_OPTS:-}"
exec "$@"
