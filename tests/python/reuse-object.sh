#!/usr/bin/env bash
# A compiler launcher for test_wheel.py. It copies an object of the library or the command from the
# finished build in REUSED_BUILD, and compiles any other. CMake's commands end in -o OBJECT -c SOURCE.
object=${*: -3:1}
if [[ $object =~ ^(src|cli)/ && -f $REUSED_BUILD/$object ]]; then
  exec cp "$REUSED_BUILD/$object" "$object"
fi
exec "$@"
