#!/usr/bin/env bash
# Gathers what run.sh needs on a host with no Java. Usage: bundle.sh MAVEN_TARGET BUNDLE_FOLDER
set -euo pipefail
target=$1 bundle=$2

rm -rf "$bundle"
mkdir -p "$bundle/lib"
jlink --add-modules java.base,java.logging,jdk.management,jdk.zipfs --strip-debug \
  --no-header-files --no-man-pages --output "$bundle/jre"
tar -C "$bundle" --remove-files -czf "$bundle/jre.tar.gz" jre
cp "$target/ortlane.jar" "$target"/dependency/{junit,opentest4j}*.jar "$bundle/lib/"
jar --create --file "$bundle/lib/tests.jar" -C "$target/test-classes" .
cp "$(dirname "$0")/run.sh" "$bundle/"
du -sh "$bundle"
